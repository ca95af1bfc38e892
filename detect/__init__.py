"""Find plant disease lesions in photos.

Names are imported on first use, so that importing this package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"

_NAMES = {
    "api.check": ("check",),
    "api.compare": ("compare",),
    "api.convert": ("Written", "convert", "split"),
    "api.demo": ("Demo", "demo"),
    "api.evaluate": ("evaluate",),
    "api.explain": ("Explanations", "explain"),
    "api.export": ("export",),
    "api.measure": ("Measurements", "measure"),
    "api.annotate": ("annotate",),
    "api.serve": ("serve",),
    "api.predict": ("predict",),
    "api.train": ("train",),
    "config": ("Config", "load_config"),
    "config.registry": ("Architecture", "register_architecture"),
    "config.settings": ("ClassifierSettings", "DetectorSettings"),
    "core.instances": ("Boxes", "Detections"),
    "core.dataset": ("Dataset", "Photo"),
    "core.detector": ("Detector",),
    "core.diagnosis": ("Diagnosis",),
    "core.errors": ("LesionError",),
    "core.outline": ("Outline",),
    "data.check": ("Check",),
    "formats.load": ("load_dataset",),
    "images": ("read_photo",),
    "inference.predictions": ("Predictions",),
    "inference.classifier": ("Classification", "Classifier"),
    "inference.loading": ("load_model",),
    "inference.predictor": ("Model", "Prediction"),
    "model_file": ("ModelInfo",),
    "models.network": ("BatchDetections", "Network", "Targets"),
    "metrics.classification": ("ClassifierEvaluation",),
    "metrics.comparison": ("Comparison",),
    "metrics.evaluation": ("Evaluation",),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULES)  # noqa: PLE0605

if TYPE_CHECKING:
    from detect.api.annotate import annotate as annotate
    from detect.api.check import check as check
    from detect.api.compare import compare as compare
    from detect.api.convert import Written as Written
    from detect.api.convert import convert as convert
    from detect.api.convert import split as split
    from detect.api.demo import Demo as Demo
    from detect.api.demo import demo as demo
    from detect.api.evaluate import evaluate as evaluate
    from detect.api.explain import Explanations as Explanations
    from detect.api.explain import explain as explain
    from detect.api.export import export as export
    from detect.api.measure import Measurements as Measurements
    from detect.api.measure import measure as measure
    from detect.api.predict import predict as predict
    from detect.api.serve import serve as serve
    from detect.api.train import train as train
    from detect.config import Config as Config
    from detect.config import load_config as load_config
    from detect.config.registry import Architecture as Architecture
    from detect.config.registry import register_architecture as register_architecture
    from detect.config.settings import ClassifierSettings as ClassifierSettings
    from detect.config.settings import DetectorSettings as DetectorSettings
    from detect.core.dataset import Dataset as Dataset
    from detect.core.dataset import Photo as Photo
    from detect.core.detector import Detector as Detector
    from detect.core.diagnosis import Diagnosis as Diagnosis
    from detect.core.errors import LesionError as LesionError
    from detect.core.instances import Boxes as Boxes
    from detect.core.instances import Detections as Detections
    from detect.core.outline import Outline as Outline
    from detect.data.check import Check as Check
    from detect.formats.load import load_dataset as load_dataset
    from detect.images import read_photo as read_photo
    from detect.inference.classifier import Classification as Classification
    from detect.inference.classifier import Classifier as Classifier
    from detect.inference.loading import load_model as load_model
    from detect.inference.predictions import Predictions as Predictions
    from detect.inference.predictor import Model as Model
    from detect.inference.predictor import Prediction as Prediction
    from detect.metrics.classification import ClassifierEvaluation as ClassifierEvaluation
    from detect.metrics.comparison import Comparison as Comparison
    from detect.metrics.evaluation import Evaluation as Evaluation
    from detect.model_file import ModelInfo as ModelInfo
    from detect.models.network import BatchDetections as BatchDetections
    from detect.models.network import Network as Network
    from detect.models.network import Targets as Targets
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'detect' has no attribute '{name}'")
        return getattr(import_module(f"detect.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
