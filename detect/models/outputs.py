"""A network's prediction under the names that its task decodes, in PyTorch and in ONNX alike."""

import numpy as np
from torch import Tensor

from detect.models.network import BatchDetections


def named_outputs(prediction: BatchDetections | Tensor) -> dict[str, Tensor]:
    """Of a batch of one photo."""
    if isinstance(prediction, Tensor):
        return {"probabilities": prediction[0]}
    outputs = {
        "input_boxes": prediction.boxes,
        "scores": prediction.scores,
        "labels": prediction.labels,
        "capped": prediction.capped,
        "class_scores": prediction.class_scores,
    }
    return {name: values for name, values in outputs.items() if values is not None}


def outputs_by_photo(prediction: BatchDetections | Tensor) -> list[dict[str, np.ndarray]]:
    if isinstance(prediction, Tensor):
        return [{"probabilities": row} for row in prediction.detach().cpu().numpy()]
    columns = {
        name: values.detach().cpu().numpy() for name, values in named_outputs(prediction).items()
    }
    capped, batch_index = columns.pop("capped"), prediction.batch_index.cpu().numpy()
    return [
        {name: values[batch_index == position] for name, values in columns.items()}
        | {"capped": capped[position]}
        for position in range(len(capped))
    ]
