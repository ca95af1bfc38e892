"""Find plant disease lesions in photos. Names are imported on first use, so that importing this package is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_NAMES = {
    "api.check": ("check",),
    "api.convert": ("Written", "convert", "split"),
    "data.check": ("Check",),
    "api.demo": ("Demo", "demo"),
    "api.evaluate": ("evaluate",),
    "api.export": ("export",),
    "api.predict": ("Predictions", "predict"),
    "api.train": ("train",),
    "config": ("Config", "load_config"),
    "core.boxes": ("Boxes", "Detections"),
    "core.dataset": ("Dataset", "Photo"),
    "core.detector": ("Detector",),
    "core.errors": ("LesionError",),
    "formats.load": ("load_dataset",),
    "images": ("read_photo",),
    "inference.loading": ("load_model",),
    "inference.predictor": ("Model", "Prediction"),
    "metrics.evaluation": ("Evaluation",),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULES)  # noqa: PLE0605

if TYPE_CHECKING:
    from detect.api.check import check as check
    from detect.api.convert import Written as Written
    from detect.api.convert import convert as convert
    from detect.api.convert import split as split
    from detect.api.demo import Demo as Demo
    from detect.api.demo import demo as demo
    from detect.api.evaluate import evaluate as evaluate
    from detect.api.export import export as export
    from detect.api.predict import Predictions as Predictions
    from detect.api.predict import predict as predict
    from detect.api.train import train as train
    from detect.config import Config as Config
    from detect.config import load_config as load_config
    from detect.core.boxes import Boxes as Boxes
    from detect.core.boxes import Detections as Detections
    from detect.core.dataset import Dataset as Dataset
    from detect.core.dataset import Photo as Photo
    from detect.core.detector import Detector as Detector
    from detect.core.errors import LesionError as LesionError
    from detect.data.check import Check as Check
    from detect.formats.load import load_dataset as load_dataset
    from detect.images import read_photo as read_photo
    from detect.inference.loading import load_model as load_model
    from detect.inference.predictor import Model as Model
    from detect.inference.predictor import Prediction as Prediction
    from detect.metrics.evaluation import Evaluation as Evaluation
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'detect' has no attribute '{name}'")
        return getattr(import_module(f"detect.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
