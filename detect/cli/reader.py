"""The options of every command that reads labels."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import detect


@dataclass(frozen=True, kw_only=True)
class Reader:
    format: Annotated[
        str | None,
        Option(metavar="NAME", help="Such as voc, coco, yolo or csv, if DATA holds several."),
    ] = None
    unlabelled_healthy: Annotated[
        bool, Option("--unlabelled-healthy", help="Take photos without any label as healthy.")
    ] = False
    unreviewed: Annotated[
        bool, Option("--unreviewed", help="Take a model's pre-labels that nobody has reviewed.")
    ] = False
    box_frame: Annotated[
        Literal["upright", "stored"] | None,
        Option(help="How boxes were drawn on photos whose size is given sideways."),
    ] = None
    mask_class: Annotated[
        list[str] | None,
        Option(
            metavar="VALUE=NAME",
            help="The class of a mask value, of a #rrggbb colour, or of 'all' others but 0; "
            "repeat for more.",
        ),
    ] = None
    organ: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A class that is a part of the plant, as leaf and fruit are."),
    ] = None

    def load(self, data: Path, **options: Any) -> detect.Dataset:
        pairs = (text.partition("=") for text in self.mask_class or ())
        return detect.load_dataset(
            data,
            format=self.format,
            unlabelled_healthy=self.unlabelled_healthy,
            unreviewed=self.unreviewed,
            box_frame=self.box_frame,
            mask_classes={value.strip(): name or "lesion" for value, _, name in pairs},
            organs=self.organ or (),
            **options,
        )


def reads_labels(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Reader` in place of the command's parameter `reader`."""
    shared = inspect.signature(Reader).parameters
    parameters = {**inspect.signature(command).parameters, **shared}
    del parameters["reader"]

    @wraps(command)
    def with_reader(**values: Any) -> None:
        reader = Reader(**{name: values.pop(name) for name in shared})
        command(**values, reader=reader)

    with_reader.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    with_reader.__annotations__ = {name: value.annotation for name, value in parameters.items()}
    return with_reader
