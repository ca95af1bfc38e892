"""Importing Ultralytics so that it reports nothing, installs nothing, and leaves the user's own settings alone."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from detect.core.machine import usable_cores


def import_yolo(scratch: Path) -> Any:
    """Its `YOLO` class. This changes the process's threads and patches torch: call it in a worker only."""
    (settings_folder := scratch / "settings").mkdir(exist_ok=True)
    os.environ |= {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_VERBOSE": "false",
        "YOLO_CONFIG_DIR": str(settings_folder),
        "ULTRALYTICS_SAFE_LOAD": "true",  # a .pt file is a pickle; this loads nothing but known layers from it
        "OMP_NUM_THREADS": str(usable_cores()),
    }
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO then uses a silent stub
    from matplotlib import font_manager
    from ultralytics import YOLO, settings, utils

    settings.update(
        {name: False for name, value in settings.items() if value is True}
    )  # analytics, and all loggers
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # or it would download them
        shutil.copy(font_manager.findfont("DejaVu Sans"), utils.USER_CONFIG_DIR / font)
    return YOLO
