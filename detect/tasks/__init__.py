"""Tasks: all that differs between finding lesions and classifying whole photos."""

from typing import Any

from detect.model_file import ModelInfo
from detect.tasks.base import Task
from detect.tasks.classification import Classification
from detect.tasks.detection import Detection

__all__ = ["Classification", "Detection", "Task", "task_of"]

TASKS: dict[str, type[Task[Any]]] = {task.name: task for task in (Detection, Classification)}


def task_of(info: ModelInfo) -> Task[Any]:
    return TASKS[info.task].of(info)
