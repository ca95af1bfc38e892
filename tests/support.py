"""Small data for tests."""

import io
import json
import logging
import os
import subprocess
import sys
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

from detect.core.dataset import Dataset, Photo
from detect.core.instances import Boxes

REPOSITORY = Path(__file__).resolve().parent.parent
SHARED = REPOSITORY.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data is absent")
needs_posix = pytest.mark.skipif(
    os.name == "nt", reason="needs POSIX signals, limits or file names"
)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def photo(path, size=(100, 80), orientation=None, seed=None, **options):
    """A photo of smooth random colours, whose stored size is `size`."""
    rng = np.random.default_rng(list(str(path.parts[-3:]).encode()) if seed is None else seed)
    image = Image.fromarray(rng.integers(0, 256, (6, 6, 3), dtype=np.uint8)).resize(
        size, Image.Resampling.BICUBIC
    )
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def voc(path, boxes=(("spot", 10, 20, 30, 40),), size=(100, 80), filename=None):
    objects = "".join(
        f"\n<object><name>{name}</name><difficult>{int(bool(rest))}</difficult><bndbox><xmin>{x1}</xmin>"
        f"<ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for name, x1, y1, x2, y2, *rest in boxes
    )
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>" if size else ""
    return write(
        path,
        f"<annotation><filename>{filename or path.stem + '.jpg'}</filename>"
        f"{stated}{objects}</annotation>",
    )


def content(dataset):
    """Photo name → its boxes, as plain values."""
    return {
        photo.name: [
            (label, *box)
            for label, box in zip(
                photo.boxes.labels, photo.boxes.xyxy.round(3).tolist(), strict=True
            )
        ]
        for photo in dataset.photos
    }


def dataset_of(*all_boxes: Boxes, size=(1000, 1000)):
    """A dataset without files, whose photos are named 0.jpg, 1.jpg, ..."""
    photos = tuple(
        Photo(f"{n}.jpg", Path(f"{n}.jpg"), size, boxes) for n, boxes in enumerate(all_boxes)
    )
    return Dataset(
        Path(), tuple(sorted({label for boxes in all_boxes for label in boxes.labels})), photos
    )


def python(*arguments, env=None, under=(), **options):
    paths = os.pathsep.join(
        filter(None, [(env or {}).get("PYTHONPATH"), str(REPOSITORY), os.environ.get("PYTHONPATH")])
    )
    environment = {**os.environ, **(env or {}), "PYTHONPATH": paths}
    command = [*under, sys.executable, *map(str, arguments)]
    return subprocess.Popen(
        command,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **options,
    )


def finished(process):
    output, errors = process.communicate(timeout=600)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def lesion(*arguments, **options):
    return finished(python("-m", "detect", *arguments, **options))


def lesion_in_process(*arguments, cwd="."):
    """As `lesion`, without the seconds that a new process spends on its imports."""
    from detect.cli import main

    command, logger = ["lesion", *map(str, arguments)], logging.getLogger("detect")
    with (
        pytest.MonkeyPatch.context() as patch,
        redirect_stdout(io.StringIO()) as output,
        redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as ended,
    ):
        patch.chdir(cwd)
        patch.setattr(sys, "argv", command)
        patch.setattr(sys, "excepthook", sys.excepthook)
        for name in ("handlers", "propagate"):
            patch.setattr(logger, name, getattr(logger, name))
        level = logger.level
        try:
            main()
        finally:
            logger.setLevel(level)
    return subprocess.CompletedProcess(
        command, ended.value.code, output.getvalue(), errors.getvalue()
    )


@contextmanager
def serving(*arguments, port=0, **options):
    """A running `lesion annotate` or `lesion serve`: its process, with its `link`."""
    process = python("-m", "detect", *arguments, "--port", port, **options)
    try:
        process.link = process.stdout.readline().strip()
        assert process.link.startswith("http://127.0.0.1:"), finished(process).stderr
        yield process
    finally:
        process.kill()
        assert "Traceback" not in finished(process).stderr


def call(link, body=None, method=None, **headers):
    """The status and the JSON of a request to a server of ours."""
    address = urlsplit(link)
    with closing(HTTPConnection(address.hostname, address.port, timeout=60)) as connection:
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"content_type": "application/json", **headers}
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(
            method or ("GET" if body is None else "POST"),
            f"{address.path}?{address.query}",
            body,
            headers,
        )
        response = connection.getresponse()
        content = response.read()
    return response.status, json.loads(content) if "json" in response.getheader(
        "content-type", ""
    ) else content
