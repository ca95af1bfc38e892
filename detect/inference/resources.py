"""What a model costs to train, to keep and to run."""

import statistics
import time
from functools import partial
from typing import TYPE_CHECKING

from detect.core.dataset import Dataset
from detect.images import read_photo
from detect.inference.loading import AnyModel
from detect.inference.predictor import Model
from detect.metrics.comparison import Resources
from detect.model_file import BEST, LAST, ModelFile

if TYPE_CHECKING:
    from detect.models.cost import Cost
    from detect.models.network import Network

_TIMED_PHOTOS = 9


def resources_of(model: AnyModel, dataset: Dataset, tile: int | None) -> Resources:
    latency_ms = _latency_ms(model, dataset, tile)
    record = model.info.training
    parameters, gflops = record.get("parameters"), record.get("gflops")
    if parameters is None and model.path and model.path.suffix != ".onnx":
        from detect.models.build import restore_network

        network = restore_network(model.info, ModelFile.load(model.path).tensors)
        parameters, gflops = cost_on_first(dataset, model, network)
    if gflops is not None and isinstance(model, Model):
        gflops = float(gflops) * model.flip_averaging
    if model.path and model.path.name == BEST and (last := model.path.with_name(LAST)).is_file():
        # The whole run's time, even if its best model came earlier.
        record = ModelFile.load(last).info.training
    return Resources(
        parameters=None if parameters is None else int(parameters),
        gflops=None if gflops is None else float(gflops),
        megabytes=model.path.stat().st_size / 1e6 if model.path else None,
        latency_ms=latency_ms,
        runtime=model.runtime.name,
        training_minutes=float(record["seconds"]) / 60 if "seconds" in record else None,
        epochs=float(record["epochs"]) if "epochs" in record else None,
    )


def cost_on_first(dataset: Dataset, model: AnyModel, network: Network) -> Cost:
    """What the model's `network` costs on the first photo. Training stores it, to spare torch."""
    from detect.models.cost import count_cost

    pixels = read_photo(dataset.photos[0].path, model.input_size)[0]
    return count_cost(network, network, model.network_input(pixels))


def _latency_ms(model: AnyModel, dataset: Dataset, tile: int | None) -> float:
    """The median for a few of the photos, one at a time, from scaled pixels to the answer."""
    seconds = []
    for photo in dataset.photos[:: max(1, len(dataset) // _TIMED_PHOTOS)][:_TIMED_PHOTOS]:
        scaled = read_photo(photo.path, partial(model.input_size, tile=tile))
        for _ in range(2):  # the first run on a new shape compiles it
            started = time.perf_counter()
            model.run_scaled([scaled], model.task.threshold, tile=tile)
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)
