"""The `lesion` command. It parses and prints; the work is one call of the Python API."""

import io
import json
import logging
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import detect
from detect.core.errors import LesionError, counted
from detect.core.machine import process_rank

EXIT_ERROR, EXIT_PHOTOS_SKIPPED = 1, 3

app = typer.Typer(
    help="Find plant disease lesions in photos.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_MODEL_HELP = "A run folder, a model file, an exported model, or the name of a shipped one."
Data = Annotated[Path, Argument(metavar="DATA", help="A folder or a label file: Pascal VOC, CSV, YOLO, COCO and more.")]
ModelName = Annotated[str, Argument(metavar="MODEL", help=_MODEL_HELP)]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
MinScore = Annotated[float | None, Option(min=0, max=1, help="Use this threshold, and not the model's own.")]
Tile = Annotated[
    int | None,
    Option(
        metavar="PIXELS",
        help="For wider views than in training: the side of a square that shows as much as one training photo.",
    ),
]
Format = Annotated[str | None, Option(metavar="NAME", help="Such as voc, coco, yolo or csv, if DATA holds several.")]
Healthy = Annotated[bool, Option("--unlabelled-healthy", help="Take photos without any label as healthy.")]
BoxFrame = Annotated[
    Literal["upright", "stored"] | None, Option(help="How boxes were drawn on photos whose size is given sideways.")
]
MaskClass = Annotated[
    list[str] | None,
    Option(metavar="VALUE=NAME", help="A mask value or #rrggbb colour that marks lesions; repeat for more."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON in place of the table.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"lesion {detect.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="By default a new folder, lesion-demo.")] = None,
    minutes: Annotated[float, Option(help="The time to train for.")] = 1.25,
    device: Device = "auto",
) -> None:
    """Train, evaluate and draw on synthetic leaves."""
    from detect.report.text import evaluation_text

    result = detect.demo(out, minutes=minutes, device=device)
    _say(evaluation_text(result.evaluation))
    _say(f"\nThese leaves are synthetic, and far easier than real ones.\nModel: {result.model.path}")
    _say(f"Pictures: {result.pictures}\nNext: lesion train YOUR_DATA --minutes 10")


@app.command()
def train(
    data: Data,
    config: Annotated[
        str | None, Option(metavar="NAME|FILE", help="resnet34-cbam (the default), lite, paper, or a YAML file.")
    ] = None,
    minutes: Annotated[float | None, Option(help="Fit the whole run into this time.")] = None,
    epochs: Annotated[float | None, Option(help="Train for so many passes over the photos.")] = None,
    steps: Annotated[int | None, Option(help="Train for so many batches.")] = None,
    out: Annotated[Path | None, Option(metavar="RUN", help="The run folder; by default a new one under runs.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue a run that was stopped.")] = False,
    device: Device = "auto",
    format: Format = None,
    unlabelled_healthy: Healthy = False,
    box_frame: BoxFrame = None,
    mask_class: MaskClass = None,
) -> None:
    """Train a detector on boxed photos."""
    started = time.monotonic()
    from detect.api.train import train_since

    dataset = _load(data, format, unlabelled_healthy, box_frame, mask_class)
    model, unreadable = train_since(started, dataset, config, minutes, epochs, steps, out, resume, device)
    scores = {name: value for name, value in model.info.training.items() if name.endswith(("epochs", "ap", "ap50"))}
    record = ", ".join(f"{name} {value:.3g}" for name, value in scores.items())
    _say(f"Best model: {model.path}\n{record}, score threshold {model.score_threshold:g}")
    _exit_if_skipped(unreadable)


@app.command()
def predict(
    model: ModelName,
    source: Annotated[Path, Argument(metavar="SOURCE", help="A photo, or a tree of folders with photos.")],
    out: Annotated[Path, Option(metavar="DIR", help="For detections.csv and the drawn photos.")],
    min_score: MinScore = None,
    tile: Tile = None,
    draw: Annotated[bool, Option(help="Write each photo with its boxes.")] = True,
    device: Device = "auto",
) -> None:
    """Find lesions, draw them and list them."""
    result = detect.predict(model, source, out, min_score=min_score, tile=tile, draw=draw, device=device)
    _say(f"{counted(sum(result.counts.values()), 'lesion')} on {counted(result.photos, 'photo')}: {result.csv}")
    for name, count in result.counts.items():
        if count:
            _say(f"{count:8,}  {name}")
    _exit_if_skipped(result.unreadable)


@app.command()
def evaluate(
    data: Data,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=_MODEL_HELP)] = None,
    detections: Annotated[Path | None, Option(metavar="FILE", help="A detections.csv, or COCO results.")] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="train, val, test or all. By default test, else val, else all.")
    ] = None,
    as_json: AsJson = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write the scores there, as JSON and CSV.")] = None,
    min_score: MinScore = None,
    iou: Annotated[float, Option(help="The overlap that makes a match, outside the COCO figures.")] = 0.5,
    tile: Tile = None,
    device: Device = "auto",
    format: Format = None,
    unlabelled_healthy: Healthy = False,
    box_frame: BoxFrame = None,
    mask_class: MaskClass = None,
) -> None:
    """Score a model or a detections file on labelled photos."""
    from detect.report.text import evaluation_text

    dataset = _load(data, format, unlabelled_healthy, box_frame, mask_class, need_photos=model is not None)
    scores = detect.evaluate(
        dataset,
        model,
        detections=detections,
        split=split,
        min_score=min_score,
        iou=iou,
        tile=tile,
        out=out,
        device=device,
    )
    _say(json.dumps(scores.to_dict(), indent=2) if as_json else evaluation_text(scores))
    _exit_if_skipped(scores.unreadable)


@app.command()
def check(
    data: Data,
    as_json: AsJson = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write a page with histograms and lesion crops.")
    ] = None,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Rank likely missed and mislabelled boxes.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 on warnings too, and not only on errors.")] = False,
    device: Device = "auto",
    format: Format = None,
    unlabelled_healthy: Healthy = False,
    box_frame: BoxFrame = None,
    mask_class: MaskClass = None,
) -> None:
    """List a dataset's content, faults and duplicates."""
    from detect.report.text import check_text

    dataset = _load(data, format, unlabelled_healthy, box_frame, mask_class, strict=False)
    result = detect.check(dataset, model, out=out, device=device)
    _say(json.dumps(result.to_dict(), indent=2) if as_json else check_text(result))
    if not result.ok or (strict and result.problems):
        raise typer.Exit(EXIT_ERROR)


@app.command()
def split(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, for copies of the photos and their labels.")],
    val: Annotated[float, Option(help="The share of photos for validation.")] = 0.15,
    test: Annotated[float, Option(help="The share of photos for the test.")] = 0.15,
    seed: int = 0,
    groups: Annotated[
        Path | None, Option(metavar="FILE", help="A table of filename and group, leaf, plant or plot.")
    ] = None,
    group_column: Annotated[
        str | None, Option(metavar="NAME", help="The groups' column, in that table or in a box CSV.")
    ] = None,
    group_by_folder: Annotated[bool, Option("--group-by-folder", help="Keep each folder's photos together.")] = False,
    group_pattern: Annotated[
        str | None, Option(metavar="REGEX", help="The part of a file's name that names its group.")
    ] = None,
    to: Annotated[
        str | None, Option(metavar="FORMAT", help="voc, csv, yolo or coco; by default that of DATA, or voc.")
    ] = None,
    format: Format = None,
    unlabelled_healthy: Healthy = False,
    box_frame: BoxFrame = None,
    mask_class: MaskClass = None,
) -> None:
    """Make train, val and test splits that keep groups and copies together."""
    dataset = _load(data, format, unlabelled_healthy, box_frame, mask_class)
    _report(
        detect.split(
            dataset,
            out,
            val=val,
            test=test,
            seed=seed,
            groups=groups,
            group_column=group_column,
            group_by_folder=group_by_folder,
            group_pattern=group_pattern,
            to=to,
        )
    )


@app.command()
def convert(
    data: Data,
    out: Annotated[
        Path, Argument(metavar="OUT", help="A file for csv, or one ending in .json for coco; else a new folder.")
    ],
    to: Annotated[str, Option(metavar="FORMAT", help="voc, csv, yolo or coco.")],
    format: Format = None,
    unlabelled_healthy: Healthy = False,
    box_frame: BoxFrame = None,
    mask_class: MaskClass = None,
) -> None:
    """Write labels in another format."""
    _report(detect.convert(_load(data, format, unlabelled_healthy, box_frame, mask_class, need_photos=None), out, to))


@app.command()
def export(model: ModelName, out: Annotated[Path, Option(metavar="FILE", help="The .onnx file to write.")]) -> None:
    """Write a model as one ONNX file."""
    _say(str(detect.export(model, out)))


def _load(
    data: Path, format: str | None, healthy: bool, box_frame: BoxFrame, mask_class: list[str] | None, **options: Any
) -> "detect.Dataset":
    pairs = (text.partition("=") for text in mask_class or ())
    classes = {value.strip(): name or "lesion" for value, _, name in pairs}
    return detect.load_dataset(
        data, format=format, unlabelled_healthy=healthy, box_frame=box_frame, mask_classes=classes, **options
    )


def _report(written: "detect.Written") -> None:
    _say("\n".join([f"{written.path}: {written.dataset.summary()}", *written.notes]))
    _exit_if_skipped(written.dataset.unreadable)


def _say(text: str) -> None:
    if process_rank()[0] == 0:
        print(text)


def _exit_if_skipped(unreadable: Sequence[str]) -> None:
    if unreadable:
        print(f"{counted(len(unreadable), 'photo')} could not be read, as named above", file=sys.stderr)
        raise typer.Exit(EXIT_PHOTOS_SKIPPED)


class _Messages(logging.Handler):
    """Looks standard error up for each message, since a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe can't carry every class name
    logger = logging.getLogger("detect")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO if process_rank()[0] == 0 else logging.ERROR)
    try:
        app(prog_name="lesion")
    except (LesionError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(EXIT_ERROR)
