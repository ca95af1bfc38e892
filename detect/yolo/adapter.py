"""Running the worker, and reading its answer."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from detect.core.errors import LesionError
from detect.model_file import ModelFile


def require_ultralytics() -> None:
    if importlib.util.find_spec("ultralytics") is None:
        raise LesionError(
            "YOLO models need Ultralytics, which is under the AGPL-3.0: "
            'pip install "lesion-detect[yolo]" (in a clone: pip install ".[yolo]")'
        )


def ask(verb: str, **arguments: Any) -> ModelFile:
    """The model that a verb of the worker makes. Paths must be absolute."""
    require_ultralytics()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "request.json").write_text(
            json.dumps({"verb": verb, "caller": os.getpid(), **arguments}, default=str)
        )
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        command = [sys.executable, "-m", "detect.yolo.worker"]
        with subprocess.Popen(
            command, cwd=name, env=os.environ | {"PYTHONPATH": paths}, stdout=2
        ) as worker:
            try:
                worker.wait()
            finally:
                worker.kill()
        if (scratch / "error.txt").exists():
            raise LesionError((scratch / "error.txt").read_text(encoding="utf-8"))
        if worker.returncode:
            raise LesionError(
                f"Ultralytics stopped with status {worker.returncode}; is there enough memory?"
            )
        return ModelFile.load(scratch / "model.safetensors")


def converted(checkpoint: Path) -> ModelFile:
    """A user's own Ultralytics model, of boxes or of outlines, as one of our models."""
    return ask("convert", checkpoint=checkpoint.resolve())
