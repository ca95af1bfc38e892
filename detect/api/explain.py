"""`explain`."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from detect.api.sources import PhotoBatch, Photos
from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.core.paths import StrPath
from detect.core.results import results_in
from detect.drawing import captioned
from detect.images import fit_within, read_photo, size_of, write_photo
from detect.inference.loading import AnyModel, ModelLike, as_model, file_of_model
from detect.model_file import ModelFile
from detect.report import notebook
from detect.report.heat_maps import heated, stretched, tile_sheet

if TYPE_CHECKING:
    from detect.models.saliency import Inspection

log = logging.getLogger(__name__)
_LARGEST_INPUT = 2048**2  # pixels; the gradients of more would fill a laptop's memory
_SHOWN_SIDE = 1536
_Pictures = Iterator[tuple[str, Image.Image]]  # each with the end of its file's name
_FILTERS = "filters.png"  # the same for every photo


@dataclass(frozen=True)
class Explanations:
    """The heat maps that `explain` wrote, and the photos that it couldn't read."""

    pictures: tuple[Path, ...]
    unreadable: tuple[str, ...]

    def _repr_html_(self) -> str:
        first = filter(Path.exists, self.pictures[: 2 * notebook.MOST_PICTURES])
        pictures = ((path.name, Image.fromarray(read_photo(path)[0])) for path in first)
        return notebook.gallery(pictures, len(self.pictures)) or notebook.paragraph("No pictures")


def explain(model: ModelLike, source: Photos, out: StrPath, *, top: int = 3) -> Explanations:
    """Write heat maps of what a model looks at, named after each photo.

    A detector gives Grad-CAM (Selvaraju et al. 2017) for each of its `top` lesions, and CBAM's
    attention if it has one. A classifier gives Grad-CAM for its answer, and its first layer's
    feature maps and filters.
    """
    path = file_of_model(model, "explain")
    batch, opened = PhotoBatch(source, out), as_model(model, "cpu")
    if path.suffix == ".onnx" or not opened.info.has_network:
        raise LesionError(
            f"{path}: explain needs one of our networks with its gradients: no export, no YOLO"
        )
    from detect.models.build import restore_network
    from detect.models.saliency import Inspection

    network = restore_network(opened.info, ModelFile.load(path).tensors)
    written: dict[Path, None] = {}
    with results_in(Path(out), "explanations") as claim:

        def explain_photo(photo: Path) -> None:
            scaled, _ = read_photo(photo, opened.input_size)
            if scaled.size > 3 * _LARGEST_INPUT:
                raise LesionError(
                    f"{photo}: this model sees it at over 4 megapixels, too large to explain; "
                    "give a crop"
                )
            seen = Inspection(network, opened.network_input(scaled))
            shown, _ = read_photo(photo, fit_within(_SHOWN_SIDE))
            for kind, picture in _EXPLAINERS[opened.task.name](opened, seen, shown, top):
                name = kind if kind == _FILTERS else f"{batch.names[photo]}.{kind}"
                write_photo(target := claim(name, keep=True), picture)
                written[target] = None

        for _ in batch.each(explain_photo, "Explaining"):
            pass
    return Explanations(pictures=tuple(written), unreadable=tuple(batch.unreadable))


def _of_diagnosis(model: AnyModel, seen: "Inspection", shown: Pixels, top: int) -> _Pictures:
    probabilities: Any = seen.output[0]
    diagnosis: Any = model.task.decode(seen.outputs)
    is_best = np.arange(len(probabilities)) == int(probabilities.argmax())
    # Log odds, since a probability near 1 has no gradient left.
    odds = probabilities[is_best].sum().log() - probabilities[~is_best].clamp(min=1e-30).sum().log()
    if (heat := seen.grad_cam(odds)) is not None:
        yield "grad-cam.jpg", model.task.draw(heated(shown, heat), diagnosis)
    yield "feature-maps.jpg", tile_sheet(seen.feature_maps, 128)
    yield _FILTERS, tile_sheet(seen.filters, 48)


def _of_detections(model: AnyModel, seen: "Inspection", shown: Pixels, top: int) -> _Pictures:
    if seen.attention is not None:
        span = f" {seen.attention.min():.2f} (dark) to {seen.attention.max():.2f}"
        gate = heated(shown, stretched(seen.attention))
        yield "attention.jpg", captioned(gate, "CBAM's gate", span)
    found: Any = seen.output
    detections: Any = model.task.decode(seen.outputs)
    detections = model.task.kept(detections)
    # Organs are explained only by a model that finds nothing else.
    best = detections.of_classes(model.task.counted_classes or model.classes)[:top]
    if not best:
        log.info("No detection to explain on a photo")
    for row in range(len(best)):
        score = found.scores[(found.scores - best.scores[row]).abs().argmin()]  # with a gradient
        if (heat := seen.grad_cam(score.log())) is not None:
            detection = best[row].rescaled(seen.shape[::-1], size_of(shown))
            yield f"grad-cam-{row + 1}.jpg", model.task.draw(heated(shown, heat), detection)


_EXPLAINERS = {"classification": _of_diagnosis, "detection": _of_detections}
