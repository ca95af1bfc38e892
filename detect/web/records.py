"""What the annotator stores besides label files. It lies in hidden folders beside them."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from detect.core.atomic import write_text
from detect.core.errors import LesionError
from detect.core.text import read_bytes
from detect.formats.raw import Corners

FOLDER = ".lesion-annotate"


class Record(BaseModel):
    """A JSON file. One that is absent has the defaults."""

    model_config = ConfigDict(allow_inf_nan=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(read_bytes(path)) if path.exists() else cls()
        except ValidationError as error:
            raise LesionError(f"{path}: is damaged; mend or remove it") from error

    def save(self, path: Path) -> None:
        write_text(path, self.model_dump_json())


class Review(Record):
    """What the user said of a photo that its label file can't hold.

    Attributes:
        rejected: where no suggestion is wanted.
        healthy_by_verifying: it is healthy only as long as it is verified.
    """

    rejected: list[Corners] = []
    healthy_by_verifying: bool = False

    @staticmethod
    def path_for(label_file: Path) -> Path:
        return label_file.parent / FOLDER / f"{label_file.name}.json"


class Trained(Record):
    """The run folder of the latest model that the page trained."""

    run: str = ""
