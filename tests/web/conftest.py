import pytest

from tests.support import photo, write
from tests.web.annotating import Annotator, Editor, Spots


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Two unlabelled photos of 100 × 80 pixels, and two classes. Runs go beside it."""
    monkeypatch.chdir(tmp_path)
    photo(tmp_path / "plot/a.jpg"), photo(tmp_path / "plot/b.jpg")
    return write(tmp_path / "plot/classes.txt", "rust\nminer\n").parent


@pytest.fixture
def annotate(folder, new_page):
    """Starts the annotator on `folder`, and opens its page. The editor has the `server`."""
    servers = []

    def opened(model=None, **options):
        servers.append(Annotator(folder, model or Spots()))
        editor = Editor(new_page(servers[-1].link, **options), folder)
        editor.server = servers[-1]
        return editor

    yield opened
    for server in servers:
        server.stop()
