"""Every command and Python example of the docs runs, on small stand-ins for its files."""

import re
import shlex
import shutil
from dataclasses import replace

import pytest
from PIL import Image
from typer.testing import CliRunner

import detect
from detect.cli.app import app
from detect.config import TrainingSettings, config_names
from detect.config.architectures import BUILT_IN
from detect.training import setup
from detect.video import write_video
from tests.support import REPOSITORY, write

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def study(leaves, class_folders, run, classifier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = detect.load_dataset(leaves)
    data = data.with_photos(data.photos[::4])
    detect.convert(data, "plots/2026", "voc")
    shutil.copytree("plots/2026/test", "field-photos")
    shutil.copytree(class_folders, "leaves-by-disease")
    for name in ("lite", "ssd", "yolo"):
        shutil.copytree(run, f"runs/{name}")
    leaf = data.photos[0].path
    for name in ("leaf.jpg", "IMG_0412.HEIC"):
        Image.fromarray(detect.read_photo(leaf)[0]).save(name)
    with write_video(tmp_path / "walk.mp4", 10) as add:
        add(detect.read_photo(leaf)[0], 3)
    shutil.copy(detect.predict(run, "plots/2026", "other", draw=False).csv, "other-tool.csv")
    detect.convert("field-photos", "field-photos/export.json", "coco")
    rows = (
        f"{photo.name},{number % 5},2026-07-0{1 + number % 2},{number}"
        for number, photo in enumerate(data.photos)
    )
    table = "\n".join(["filename,plot,date,severity", *rows])
    write(tmp_path / "leaves.csv", table)
    for name in ("plots.csv", "raters.csv"):
        write(
            tmp_path / name,
            "\n".join(
                row.removeprefix("test/")
                for row in table.splitlines()
                if not row.startswith(("train", "val"))
            ),
        )
    write(tmp_path / "classes.txt", "spot")

    def briefly(dataset, request, train=setup.run_training):
        brief = replace(request, config=None, minutes=None, epochs=None, steps=2)
        source = classifier.path if dataset.has_diagnoses else run
        return train(dataset, replace(brief, from_model=str(source)))

    monkeypatch.setattr(setup, "run_training", briefly)
    monkeypatch.setattr("detect.api.cross_validation.run_training", briefly)
    monkeypatch.setattr("detect.web.server.Server.run", lambda server, _app: server._socket.close())
    monkeypatch.setattr("webbrowser.open", lambda _link: None)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "(?:sh|python)")], ids=lambda page: page.name
)
def test_the_examples_of_a_page_run(page, study):
    for line in "".join(blocks(page, "sh")).splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["lesion"]:
            needs_hardware = "camera" in words or "--host" in words  # these are only parsed
            result = CliRunner().invoke(
                app, words[1:] + ["--help"] * needs_hardware, catch_exceptions=False
            )
            assert result.exit_code == 0, (line, result.output)
    for code in blocks(page, "python"):
        exec(code, {})


def test_config_examples_load_and_every_name_is_described(tmp_path):
    for page in PAGES:
        for text in blocks(page, "yaml"):
            detect.load_config(write(tmp_path / "example.yaml", text))
    text = (REPOSITORY / "docs/configs.md").read_text(encoding="utf-8")
    settings = (name for row in BUILT_IN.values() for name in row.settings.model_fields)
    names = [*config_names(), *settings, *TrainingSettings.model_fields]
    assert not [name for name in names if f"`{name}`" not in text]


def test_links_lead_somewhere():
    for page in [*PAGES, *REPOSITORY.glob("[aw]*/*.md")]:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings
                ], anchor
