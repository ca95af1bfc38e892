"""The one error that users are meant to see."""

from collections.abc import Iterable


class LesionError(Exception):
    """Bad input or a failed step. The message names the file and says what to do."""


class WriteError(LesionError):
    """A file couldn't be written. What was there before is intact."""

    def __init__(self, path: object, error: OSError, advice: str = "") -> None:
        if not advice and isinstance(
            error, PermissionError
        ):  # which is also how Windows refuses an open file
            advice = "; choose another place, or close it if a program has it open"
        super().__init__(f"{path}: can't be written ({error.strerror or error}){advice}")


def listing(headline: str, items: Iterable[object]) -> str:
    """A headline with one indented line per item."""
    return "\n  ".join([headline, *map(str, items)])


def counted(number: int, noun: str) -> str:
    """`1 photo`, `2 photos`, `3 boxes`."""
    plural = noun + ("es" if noun.endswith(("x", "ss")) else "s")
    return f"{number:,} {noun if number == 1 else plural}"
