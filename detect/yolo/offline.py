"""Importing Ultralytics so that it reports and installs nothing, and spares the user's settings."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from detect.core.machine import usable_cores


def import_yolo(scratch: Path) -> Any:
    """Its `YOLO` class. This changes the process's threads and patches torch: for workers only."""
    (settings_folder := scratch / "settings").mkdir(exist_ok=True)
    os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))  # or Ultralytics would take one
    os.environ |= {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_VERBOSE": "false",
        "YOLO_CONFIG_DIR": str(settings_folder),
        "ULTRALYTICS_SAFE_LOAD": "true",  # a .pt file is a pickle: load only known layers from it
    }
    # OpenVINO then uses a silent stub.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    from matplotlib import font_manager
    from ultralytics import YOLO, settings, utils

    analytics_and_loggers = [name for name, value in settings.items() if value is True]
    settings.update(dict.fromkeys(analytics_and_loggers, False))
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # or it would download them
        shutil.copy(font_manager.findfont("DejaVu Sans"), utils.USER_CONFIG_DIR / font)
    return YOLO
