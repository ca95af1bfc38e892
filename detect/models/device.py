"""Choosing the processor and its fastest safe precision."""

import os

import torch
from torch import nn

from detect.core.errors import LesionError
from detect.core.machine import is_held_to_avx2


def pick_device(name: str = "auto") -> torch.device:
    """`cpu`, `cuda`, `cuda:N` or `mps`; `auto` takes the first there is of CUDA, MPS and CPU."""
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(kind for kind, present in available.items() if present)
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    choices = [kind for kind in ("cpu", "mps") if available[kind]]
    choices += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in choices:
        raise LesionError(
            f"device '{name}' is not available; choose from: {', '.join(['auto', *choices])}"
        )
    return torch.device(name)


def fast_dtype(device: torch.device) -> torch.dtype:
    """Half precision where the hardware computes in it; emulated, it is slower than full."""
    if device.type == "cuda":
        return (
            torch.bfloat16
            if torch.cuda.is_bf16_supported(including_emulation=False)
            else torch.float16
        )
    native = device.type == "cpu" and cpu_has_bfloat16()
    return torch.bfloat16 if native else torch.float32


def cpu_has_bfloat16() -> bool:
    return not is_held_to_avx2() and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    mixed = dtype != torch.float32
    return torch.autocast(device.type, dtype if mixed else None, enabled=mixed)


def placed[Module: nn.Module](module: Module, device: torch.device) -> Module:
    return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
