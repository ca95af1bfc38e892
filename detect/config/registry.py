"""The table from an architecture's name to its settings and builder. Others can add to it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from detect.config.settings import ModelSettings
from detect.core.errors import LesionError

ENTRY_POINT_GROUP = "lesion_detect.architectures"


@dataclass(frozen=True)
class Architecture:
    """A kind of network.

    A callable may be given as `module:name`. Torch is then imported only when it is called, which
    keeps it out of commands that only read settings or run a stored graph.

    Attributes:
        settings: the class of a config's section `model`.
        build: `(settings, info: ModelInfo) -> Network`, with random weights. None if the network
            belongs to another library, so that only its stored graph runs here.
        learns_outlines: it takes `Targets.masks`, and is an `OutlineNetwork` where
            `info.has_outlines`.
        learns_lesion_map: with outlines it takes `Targets.lesion_maps` too.
        trainer: what trains it, given a `TrainingJob`.
    """

    settings: type[ModelSettings]
    build: Callable[..., Any] | str | None
    learns_outlines: bool = False
    learns_lesion_map: bool = False
    trainer: Callable[..., Any] | str = "detect.training.loop:Trainer"


def register_architecture(name: str, architecture: Architecture) -> None:
    """Add an architecture for this process. An installed package adds one by an entry point."""
    if _table().setdefault(name, architecture) != architecture:
        raise LesionError(f"another architecture is already named '{name}'")


def find_architecture(name: str) -> Architecture:
    if name not in _table():
        installed = entry_points(group=ENTRY_POINT_GROUP)
        if name not in installed.names:
            known = ", ".join(sorted({*_table(), *installed.names}))
            raise LesionError(
                f"unknown architecture '{name}'. Install the package that has it, or take: {known}"
            )
        register_architecture(name, installed[name].load())
    return _table()[name]


@cache
def _table() -> dict[str, Architecture]:
    from detect.config.architectures import BUILT_IN

    return dict(BUILT_IN)
