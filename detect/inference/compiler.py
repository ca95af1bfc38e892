"""Compiling an OpenVINO network for a shape of input, and keeping slow compilations on disk."""

import hashlib
import os
import platform
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from detect import __version__
from detect.core.atomic import atomic_path
from detect.core.errors import WriteError
from detect.core.paths import cache_folder
from detect.inference.openvino_import import openvino

Shape = tuple[int, ...]  # height, width, colours; -1 for any
_MOST_CACHED_BYTES = 250_000_000
_MEMBER = "network"


class Compiler:
    def __init__(
        self, core: openvino.Core, model: openvino.Model, options: Mapping[str, Any]
    ) -> None:
        self._core, self._model, self._options = core, model, options

    def compile(self, shape: Shape, streams: int) -> openvino.CompiledModel:
        model = self._model.clone()
        model.reshape([1, *shape])
        return self._core.compile_model(model, "CPU", self._options_for(streams))

    def _options_for(self, streams: int) -> dict[str, Any]:
        return {**self._options, "NUM_STREAMS": streams, "ENABLE_CPU_PINNING": False}


class CachingCompiler(Compiler):
    """`sources` are all that `model` was made from. A cache that can't be used only costs time.

    OpenVINO's own `CACHE_DIR` has no limit on its size.
    """

    def __init__(
        self,
        core: openvino.Core,
        model: openvino.Model,
        options: Mapping[str, Any],
        *sources: bytes,
    ) -> None:
        super().__init__(core, model, options)
        self._digest = hashlib.blake2b(_describe_machine(core).encode(), digest_size=16)
        for source in sources:
            self._digest.update(source)

    def compile(self, shape: Shape, streams: int) -> openvino.CompiledModel:
        options, digest = self._options_for(streams), self._digest.copy()
        digest.update(repr((shape, options)).encode())
        name = f"{digest.hexdigest()}.zip"
        with suppress(Exception):  # a file may be absent, or damaged in any way
            return self._core.import_model(_read(name), "CPU", options)
        compiled = super().compile(shape, streams)
        with suppress(OSError, WriteError, RuntimeError):  # the last: a user without a home
            _write(name, compiled.export_model().getvalue())
        return compiled


def _describe_machine(core: openvino.Core) -> str:
    """Whatever else a compilation depends on. Computers may share a home folder."""
    names = "FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES"
    cpu = [core.get_property("CPU", name) for name in names]
    held_to = os.environ.get("ONEDNN_MAX_CPU_ISA")
    return repr((__version__, openvino.get_version(), platform.node(), cpu, held_to))


def _folder() -> Path:
    return cache_folder() / "compiled"


def _read(name: str) -> bytes:
    """The archive's checksum keeps damaged weights from being used."""
    with zipfile.ZipFile(path := _folder() / name) as archive:
        content = archive.read(_MEMBER)
    with suppress(OSError):
        os.utime(path)
    return content


def _write(name: str, content: bytes) -> None:
    """Those that were least recently used make room."""
    with (
        atomic_path(_folder() / name, durable=False) as temporary,
        zipfile.ZipFile(temporary, "w") as archive,
    ):
        archive.writestr(_MEMBER, content)
    room = _MOST_CACHED_BYTES
    for path in sorted(_folder().glob("*.zip"), key=os.path.getmtime, reverse=True):
        room -= path.stat().st_size
        if room < 0:
            path.unlink()
