"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

MODEL_HELP = "A run folder, a model file, an export, an Ultralytics .pt file, or a shipped name."
Data = Annotated[
    Path,
    Argument(
        metavar="DATA", help="A folder or a label file: Pascal VOC, CSV, YOLO, COCO and more."
    ),
]
ModelName = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
MinScore = Annotated[
    float | None, Option(min=0, max=1, help="Use this threshold, and not the model's own.")
]
Tile = Annotated[
    int | None,
    Option(
        metavar="PIXELS",
        help="The side of a square that shows as much as one training photo did.",
    ),
]
FlipAveraging = Annotated[
    int | None,
    Option(metavar="1|2|4", help="Average so many flips of each photo: more accurate, and slower."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON in place of the table.")]
Source = Annotated[
    Path, Argument(metavar="SOURCE", help="A photo, or a tree of folders with photos.")
]
Split = Annotated[
    str | None,
    Option(metavar="NAME", help="train, val, test or all. By default test, else val, else all."),
]
Groups = Annotated[
    Path | None, Option(metavar="FILE", help="A table of filename and group, leaf, plant or plot.")
]
GroupColumn = Annotated[
    str | None, Option(metavar="NAME", help="The groups' column, in that table or in a box CSV.")
]
GroupByFolder = Annotated[
    bool, Option("--group-by-folder", help="Each folder's photos are a group.")
]
GroupPattern = Annotated[
    str | None, Option(metavar="REGEX", help="The part of a file's name that names its group.")
]
Robustness = Annotated[
    bool, Option("--robustness", help="Also score on blurred, noisy, darker and turned copies.")
]
Port = Annotated[
    int | None, Option(min=0, max=65535, help="By default the first free one; 0 for any.")
]
