"""A served detector of flat colours, photos for it, and a phone's hands."""

import io
import zipfile
from contextlib import contextmanager

import pandas as pd
from PIL import Image

from tests.inference.fakes import spotted_leaf
from tests.support import finished, python

PHONE = {"viewport": {"width": 375, "height": 700}, "is_mobile": True, "has_touch": True}
_SERVE = """
import detect
from detect.inference.loading import as_model
from tests.inference.fakes import ColourDetector
model = as_model(ColourDetector())
model.info = model.info.model_copy(update={info!r})
detect.serve(model, **{settings!r})
"""


@contextmanager
def colour_server(port=0, env=None, under=(), info=None, **settings):
    """The server's process, with the `link` that it printed."""
    code = _SERVE.format(info=info, settings={"port": port, **settings})
    process = python("-c", code, env=env, under=under)
    try:
        process.link = process.stdout.readline().strip()
        assert process.link.startswith("http://"), finished(process).stderr
        yield process
    finally:
        process.kill()
        assert "Traceback" not in finished(process).stderr


def leaf_file(spots=1, name="image.png", seed=0):
    """A leaf with up to five spots of rust. Each `seed` gives other bytes."""
    pixels = spotted_leaf(spots=[("rust", 70 + 40 * spot, 100, 12) for spot in range(spots)])
    pixels[0, seed, 0] = 254
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return {"name": name, "mimeType": "image/png", "buffer": content.getvalue()}


def add(page, *files, button="#files"):
    """Returns once the photos are in the survey."""
    page.wait_for_selector("#about:not(:empty)")
    before = page.locator("article").count()
    page.set_input_files(button, list(files))
    page.locator("article").nth(before + len(files) - 1).wait_for()


def wait_until_measured(page, count, timeout=60_000):
    page.locator("article.done").nth(count - 1).wait_for(timeout=timeout)


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    archive = zipfile.ZipFile(download.value.path())
    assert archive.testzip() is None
    return archive


def table(archive, name):
    return pd.read_csv(archive.open(name), encoding="utf-8-sig", dtype={"plot": str})
