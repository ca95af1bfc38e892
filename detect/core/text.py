"""Reading label and settings files."""

import codecs
import locale
import os
import re
from pathlib import Path

import chardet

from detect.core.errors import LesionError

MAX_LABEL_FILE_BYTES = 1 << 30
CODE_PAGE_VARIABLE = "LESION_CODE_PAGE"
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le")
_WESTERN = "cp1252"
# Windows writes its own, larger code pages under these names.
_SUPERSETS = {"shift_jis": "cp932", "gb2312": "gb18030", "euc_kr": "cp949", "iso8859-1": _WESTERN}
_ACCENTED, _SYMBOL = "À-ÖØ-öø-ÿŒœŠšŽž", "¢-ª¬¯-´¶-º¼-¿×÷ƒ‚†‡ˆ‰˜™•€"
# What other code pages look like when they are read as the Western one.
_MOJIBAKE = re.compile(
    rf"[ðýþÐÝÞ¯¸¨¦¤¬]|[{_ACCENTED}]{{3}}|(?<![a-zA-Z])[{_ACCENTED}{_SYMBOL}]{{2}}(?![a-zA-Z])"
    rf"|[{_ACCENTED}][{_SYMBOL}]|[{_SYMBOL}][{_ACCENTED}]|[£¥¹³¼¾][a-z]|[a-z][¹¿£¥¾]"
    r"|[^\x00-\xa0]{4}"
)


class UnknownCodePageError(LesionError):
    """Text that isn't Unicode, and that would come out garbled."""


def read_bytes(path: Path) -> bytes:
    """The content of a label or settings file."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_LABEL_FILE_BYTES:
                raise LesionError(
                    f"{path}: larger than the limit of 1 GiB for a label file; split it"
                )
            return file.read()
    except OSError as error:
        raise LesionError(f"{path}: can't be read ({error.strerror})") from error


def read_text(path: Path) -> str:
    return decoded(path, read_bytes(path))


def decoded(path: Path, data: bytes, declared: str | None = None) -> str:
    """Unicode, or else text in the code page that the file declares or that this computer uses.

    A label file has too few words to tell code pages apart, so none is guessed.
    """
    system = locale.getencoding() if os.name == "nt" else _WESTERN
    stated = declared or os.environ.get(CODE_PAGE_VARIABLE)
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=(*_UNICODE, "ascii", _WESTERN)
    )
    encoding = found["encoding"] or ""
    try:
        if not encoding.lower().startswith(("utf", "ascii")):
            encoding = codecs.lookup(stated or system).name
        text = data.decode(_SUPERSETS.get(encoding, encoding))
        if stated or encoding != _WESTERN or not _MOJIBAKE.search(text):
            return text
    except LookupError as error:
        raise LesionError(f"{path}: the encoding '{stated}' is unknown") from error
    except UnicodeDecodeError:
        pass
    raise UnknownCodePageError(
        f"{path}: its encoding is neither UTF-8 nor {stated or system}. Save it as UTF-8, or name "
        f"its code page in the environment variable {CODE_PAGE_VARIABLE}, such as cp932 "
        "(Japanese), cp949 (Korean), gbk (Chinese), cp1250 (Central European) or cp1251 (Cyrillic)"
    )
