"""A run folder: never overwritten, held by one process at a time, and resumable."""

import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import filelock
from pydantic import BaseModel

from detect.config import Config
from detect.core.atomic import atomic_path, write_text
from detect.core.errors import LesionError, WriteError
from detect.core.folders import is_in_use, make_output_folder
from detect.core.paths import first_free_path
from detect.core.text import read_bytes
from detect.data.split import SPLIT_TABLE
from detect.migrations import FORMAT_VERSION, migrated_checkpoint, migrated_run
from detect.model_file import LAST

RUNS = Path("runs")
_RECORD, _CHECKPOINT, _LOCK = "run.json", "checkpoint.pt", ".lock"
HoldOut = Literal["unless few", "always", "never"]  # photos for the splits that the data lacks


class RunRecord(BaseModel):
    """What was asked for. `resume` continues just this."""

    format_version: int = FORMAT_VERSION
    data: str
    data_digest: str
    config: Config
    from_model: str | None = None
    minutes: float | None
    epochs: float | None
    steps: int | None
    hold_out: HoldOut = "unless few"
    started_by_format: int = FORMAT_VERSION
    named_configs_digest: str = ""
    finished: bool = False


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @staticmethod
    def new(out: Path | None, name: str) -> RunFolder:
        """`out`, or else the first free one of runs/`name`, runs/`name`-2, ..."""
        return RunFolder(out or first_free_path(RUNS / name))

    @staticmethod
    def to_resume(out: Path | None, data: Path) -> RunFolder:
        """`out`, or else the newest unfinished run on `data` under runs/."""
        if out is not None:
            if not (out / _RECORD).is_file():
                raise LesionError(f"{out}: no run to resume; leave out `resume` to start one")
            return RunFolder(out)
        for path in sorted(
            RUNS.glob(f"*/{_RECORD}"), key=lambda path: path.stat().st_mtime, reverse=True
        ):
            record = RunFolder(path.parent).read_record()
            if record.data == str(data) and not record.finished:
                return RunFolder(path.parent)
        raise LesionError(f"{RUNS}: no unfinished run on {data}; name its folder with `out`")

    def is_started(self) -> bool:
        return (self.path / _RECORD).is_file()

    def require_empty(self) -> None:
        if is_in_use(self.path):
            hint = "continue its run with `resume`, or " if (self.path / _RECORD).exists() else ""
            raise LesionError(
                f"{self.path}: already in use and never overwritten; {hint}choose another `out`"
            )

    @contextmanager
    def held(self) -> Iterator[None]:
        make_output_folder(self.path)
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise LesionError(f"{self.path}: another training is running in this folder") from error
        except OSError as error:
            raise WriteError(self.path, error) from error
        try:
            yield
        finally:
            lock.release()

    def read_record(self) -> RunRecord:
        path = self.path / _RECORD
        try:
            content = json.loads(read_bytes(path))
            if content["format_version"] > FORMAT_VERSION:
                raise LesionError(f"{path}: made by a newer Lesion Detect; upgrade to resume it")
            return RunRecord.model_validate(migrated_run(content))
        except (ValueError, KeyError, TypeError) as error:
            raise LesionError(f"{path}: damaged; the run can't continue") from error

    def write_record(self, record: RunRecord) -> None:
        write_text(self.path / _RECORD, record.model_dump_json(indent=2) + "\n")

    def forget_request(self) -> None:
        for name in (_RECORD, SPLIT_TABLE):
            (self.path / name).unlink()

    def finish(self, record: RunRecord) -> None:
        self.write_record(record.model_copy(update={"finished": True}))
        (self.path / _CHECKPOINT).unlink(missing_ok=True)

    def write_checkpoint(self, state: dict[str, Any]) -> None:
        import torch

        with atomic_path(self.path / _CHECKPOINT) as temporary, open(temporary, "wb") as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:  # how PyTorch reports a failed write
                raise OSError("is the disk full?") from error

    def has_checkpoint(self) -> bool:
        """A run that was killed early has none."""
        return (self.path / _CHECKPOINT).exists()

    def read_checkpoint(self) -> dict[str, Any]:
        import torch

        path = self.path / _CHECKPOINT
        try:
            state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise LesionError(
                f"{path}: damaged. The run can't continue, but its {LAST} may still predict"
            ) from error
        return migrated_checkpoint(state)

    def remove_leftovers(self) -> None:
        """Delete the half-written files of a kill."""
        for path in self.path.glob(".*.part"):
            path.unlink()
