"""OpenVINO, imported without its converter, which reports each import over the network."""

import sys

_CONVERTER = "openvino.tools.ovc"
sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
import openvino as openvino  # noqa: E402
from openvino import opset13 as opset13  # noqa: E402
from openvino import passes as passes  # noqa: E402

if sys.modules[_CONVERTER] is None:
    del sys.modules[_CONVERTER]
