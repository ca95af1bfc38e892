"""`explain`."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from detect.api.sources import PhotoBatch, require_ours
from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.diagnosis import Diagnosis
from detect.core.errors import LesionError
from detect.core.folders import make_output_folder
from detect.core.instances import Detections
from detect.core.paths import StrPath
from detect.drawing import captioned, draw_detections, draw_diagnosis
from detect.images import UnreadablePhotoError, fit_within, read_photo, size_of, write_photo
from detect.inference.loading import AnyModel, as_model
from detect.model_file import ModelFile
from detect.report.heat_maps import heated, stretched, tile_sheet

if TYPE_CHECKING:
    from detect.models.saliency import Inspection

log = logging.getLogger(__name__)
_LARGEST_INPUT = 2048**2  # pixels; the gradients of more would fill a laptop's memory


@dataclass(frozen=True)
class Explanations:
    pictures: tuple[Path, ...]
    unreadable: tuple[str, ...]


def explain(
    model: AnyModel | StrPath, source: StrPath, out: StrPath, *, top: int = 3
) -> Explanations:
    """Write heat maps of what a model looks at, named after each photo.

    A detector gives Grad-CAM for each of its `top` detections, and CBAM's attention if it has one. A classifier gives
    Grad-CAM for its answer, and its first layer's feature maps and filters.
    """
    from detect.models.build import restore_network
    from detect.models.saliency import Inspection

    batch, opened = PhotoBatch(Path(source), Path(out)), as_model(model, "cpu")
    if opened.path is None or opened.path.suffix == ".onnx" or opened.info.config.model.is_yolo:
        raise LesionError(
            f"{opened.path}: explain needs one of our networks with its gradients: no export, no YOLO"
        )
    network = restore_network(opened.info, ModelFile.load(opened.path).tensors)
    make_output_folder(batch.out)
    written: dict[Path, None] = {}

    def explained(path: Path) -> UnreadablePhotoError | None:
        try:
            scaled, shown = (
                read_photo(path, fit)[0] for fit in (opened.input_size, fit_within(1536))
            )
        except UnreadablePhotoError as error:
            return error
        if scaled.size > 3 * _LARGEST_INPUT:
            raise LesionError(
                f"{path}: this model sees it at over 4 megapixels, too large to explain; give a crop"
            )
        for name, picture in _pictures(
            opened, Inspection(network, opened.network_input(scaled)), shown, top
        ):
            target = batch.out / (name if name == "filters.png" else f"{batch.names[path]}.{name}")
            require_ours([target], [path])
            write_photo(target, picture)
            written[target] = None
        return None

    for _ in batch.readable(map(explained, batch.paths), "Explaining"):
        pass
    return Explanations(tuple(written), tuple(batch.unreadable))


def _pictures(
    model: AnyModel, seen: "Inspection", shown: Pixels, top: int
) -> Iterator[tuple[str, Image.Image]]:
    from detect.models.network import Found

    if not isinstance(found := seen.output, Found):
        diagnosis = Diagnosis(model.classes, found[0].detach().double().numpy())
        best = found[0].argmax()
        # Log odds, since a probability near 1 has no gradient left.
        odds = (
            found[0, best].log()
            - found[0, np.arange(found.shape[1]) != int(best)].clamp(min=1e-30).sum().log()
        )
        if (heat := seen.grad_cam(odds)) is not None:
            yield "grad-cam.jpg", draw_diagnosis(heated(shown, heat), diagnosis)
        yield "feature-maps.jpg", tile_sheet(seen.feature_maps, 128)
        yield "filters.png", tile_sheet(seen.filters, 48)
        return
    if seen.attention is not None:
        span = f" {seen.attention.min():.2f} (dark) to {seen.attention.max():.2f}"
        yield (
            "attention.jpg",
            captioned(heated(shown, stretched(seen.attention)), "CBAM's gate", span),
        )
    rows = [
        row
        for row in found.scores.argsort(descending=True)[:top]
        if found.scores[row] >= model.info.score_threshold
    ]
    if not rows:
        log.info("No detection to explain on a photo")
    for number, row in enumerate(rows, 1):
        box = geometry.rescaled(
            found.boxes[row].detach().double().numpy(), seen.shape[::-1], size_of(shown)
        )
        detection = Detections(
            box, [model.classes[int(found.labels[row])]], [found.scores[row].item()]
        )
        if (heat := seen.grad_cam(found.scores[row].log())) is not None:
            yield (
                f"grad-cam-{number}.jpg",
                draw_detections(heated(shown, heat), detection, model.classes),
            )
