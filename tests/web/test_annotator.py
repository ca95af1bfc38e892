import json
import shutil
import threading
from contextlib import suppress
from http.client import HTTPException
from urllib.parse import urlsplit

import pytest
from lxml import etree
from PIL import Image

import detect
from detect.web.workspace import Workspace
from tests.support import call, content, photo, serving, voc, write

RICH = """<annotation><filename>a.jpg</filename><plot>7</plot><!-- by the gate -->
<size><width>100</width><height>80</height></size>
<object id="9"><name>spot</name><rater>Ré</rater>
<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>
</object></annotation>"""


def annotating(folder, *options, **more):
    return serving("annotate", folder, "--no-browser", *options, **more)


def address(server, number=0):
    return f"{server.link}api/photos/{call(f'{server.link}api/project')[1]['session']}/{number}"


class Editor:
    """The page, driven in pixels of the photo."""

    def __init__(self, page):
        self.page = page
        page.wait_for_selector("#name:not(:empty)")
        page.wait_for_selector("#rows div[class]:not([class=' current'])")

    def at(self, x, y):
        view, stage = (
            json.loads(self.page.get_attribute("#stage", "data-view")),
            self.page.locator("#stage").bounding_box(),
        )
        return stage["x"] + view["x"] + x * view["scale"], stage["y"] + view["y"] + y * view[
            "scale"
        ]

    def drag(self, x1, y1, x2, y2, button="left"):
        start, end = self.at(x1, y1), self.at(x2, y2)
        self.page.mouse.move(*start), self.page.mouse.down(button=button)
        self.page.mouse.move(*end, steps=3), self.page.mouse.up(button=button)

    def click(self, x, y):
        self.page.mouse.click(*self.at(x, y))

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def saved(self, folder, name="a.jpg"):
        self.page.wait_for_selector("#saved:not(:text('Saving'))", state="attached")
        assert self.page.text_content("#saved") != "Not saved"
        return (
            content(detect.load_dataset(folder, strict=False)).get(name)
            if any(folder.glob("*.xml"))
            else None
        )


def test_drawing_editing_and_reloading_to_the_pixel(tmp_path, new_page):
    photo(tmp_path / "a.jpg"), photo(tmp_path / "b.jpg")
    with annotating(tmp_path) as server:
        editor = Editor(page := new_page(server.link))
        editor.drag(10, 20, 30, 40)
        page.keyboard.type("<b>Rußtau\n")
        assert editor.saved(tmp_path) == [("<b>Rußtau", 10, 20, 30, 40)]
        editor.drag(20, 30, 25, 33)
        editor.drag(35, 43, 60, 70)
        assert editor.saved(tmp_path) == [("<b>Rußtau", 15, 23, 60, 70)]
        editor.press("w"), editor.drag(40, 50, 30, 44)
        page.fill("#new-class", "rust"), editor.press("Enter", "ArrowLeft", "x")
        assert editor.saved(tmp_path) == [("<b>Rußtau", 15, 23, 60, 70), ("rust", 29, 44, 39, 50)]
        editor.press("1", "Delete")
        assert len(editor.saved(tmp_path)) == 1
        editor.press("Control+z", "Control+z", "Control+z", "Control+Shift+z", " ", "d")
        page.wait_for_selector("#name:text('b.jpg')")
        editor.press("h")
        assert (
            editor.saved(tmp_path, "b.jpg") == []
            and page.text_content("#progress-text") == "2 of 2 labelled"
        )

        page.reload()
        editor = Editor(page)
        editor.press("a"), page.wait_for_selector("#name:text('a.jpg')")
        editor.drag(34, 47, 200, 47)  # it stops at the photo's edge
        assert editor.saved(tmp_path) == [("<b>Rußtau", 15, 23, 60, 70), ("rust", 90, 44, 100, 50)]
    reader = pytest.importorskip("libs.pascal_voc_io").PascalVocReader(str(tmp_path / "a.xml"))
    assert reader.verified
    shapes = [
        (name, points[0], points[2], difficult)
        for name, points, _, _, difficult in reader.get_shapes()
    ]
    assert shapes == [("<b>Rußtau", (15, 23), (60, 70), False), ("rust", (90, 44), (100, 50), True)]


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_small_spot_on_a_large_turned_photo(suffix, tmp_path, new_page):
    image = Image.new("RGB", (4000, 3000), "green")
    image.paste("red", (1000, 500, 1006, 506))
    (exif := Image.Exif())[0x0112] = 6
    image.save(tmp_path / f"a.{suffix}", exif=exif, subsampling=0, quality=95)
    with annotating(tmp_path, "--classes", write(tmp_path / ".classes", "spot")) as server:
        editor = Editor(page := new_page(server.link))
        page.mouse.move(*editor.at(2497, 1003))
        editor.press(*["+"] * 9)
        editor.drag(2497, 1003, 2477, 993, button="right")
        x, y = editor.at(2497, 1003)
        spot = page.screenshot(
            clip={"x": x + 5, "y": y + 5, "width": 1, "height": 1}, path=tmp_path / ".spot.png"
        )
        assert spot and Image.open(tmp_path / ".spot.png").getpixel((0, 0))[0] > 200
        editor.drag(2494, 1000, 2500, 1006)
        assert editor.saved(tmp_path, f"a.{suffix}") == [("spot", 2494, 1000, 2500, 1006)]


def test_opening_changes_nothing_and_editing_keeps_what_we_don_t_know(tmp_path, new_page):
    photo(tmp_path / "a.jpg"), write(tmp_path / "a.xml", RICH.encode("cp1252"))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with annotating(tmp_path) as server:
        editor = Editor(new_page(server.link))
        editor.click(20, 30)
        assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
        editor.press("Delete")
        assert editor.saved(tmp_path) is None  # unlabelled, and not healthy
        editor.press("Control+z"), editor.drag(20, 30, 22, 30)
        assert editor.saved(tmp_path) == [("spot", 12, 20, 32, 40)]
    root = etree.parse(tmp_path / "a.xml")
    assert (
        root.findtext("plot"),
        root.findtext("object/rater"),
        root.find("object").get("id"),
    ) == ("7", "Ré", "9")
    assert "by the gate" in (tmp_path / "a.xml").read_text()


def test_another_tool_s_edit_is_never_overwritten_unseen(tmp_path, new_page):
    photo(tmp_path / "a.jpg"), voc(tmp_path / "a.xml")
    with annotating(tmp_path) as server:
        editor = Editor(page := new_page(server.link))
        voc(tmp_path / "a.xml", [("theirs", 1, 2, 8, 9)])
        editor.drag(50, 50, 60, 60)
        page.wait_for_selector("#notice:has-text('Another tab or tool')")
        assert editor.saved(tmp_path) == [
            ("theirs", 1, 2, 8, 9)
        ] and "theirs1" in page.text_content("#classes")
        editor.press("Control+z")
        assert editor.saved(tmp_path) == [("spot", 10, 20, 30, 40), ("spot", 50, 50, 60, 60)]


def test_a_failed_save_shows_and_is_made_up_for(tmp_path, new_page):
    photo(tmp_path / "a.jpg"), voc(tmp_path / "a.xml")
    with annotating(tmp_path) as server:
        editor = Editor(page := new_page(server.link))
    editor.drag(50, 50, 60, 60)
    page.wait_for_selector("#failure:has-text('a.jpg is not saved')")
    with annotating(tmp_path, port=urlsplit(server.link).port):
        page.wait_for_selector("#failure", state="hidden")
        assert len(editor.saved(tmp_path)) == 2


def test_a_kill_loses_no_change_that_was_answered(tmp_path):
    photo(tmp_path / "a.jpg")
    for wait in (0.0, 0.003, 0.007):
        with annotating(tmp_path) as server:
            link, answered = f"{address(server)}/labels", 0
            labels = call(link)[1]
            with suppress(OSError, HTTPException):
                for count in range(300, 10_000):
                    labels["boxes"] = [{"corners": [1, 2, 3, 4], "label": "spot"}] * count
                    labels["version"], answered = call(link, labels, "PUT")[1]["version"], count
                    if count == 303:
                        threading.Timer(wait, server.kill).start()
        assert answered >= 303 and len(
            detect.load_dataset(tmp_path).photos[0].boxes
        ) - answered in (0, 1)


def test_suggestions_are_no_labels_until_accepted_and_training_replaces_them(
    leaves, run, tiny_config, tmp_path, new_page
):
    detect.convert(detect.load_dataset(leaves).split("test"), tmp_path / "data", "voc")
    folder, name = tmp_path / "data/test", "synthetic-leaf-000.jpg"
    (folder / name).with_suffix(".xml").unlink()
    expected = detect.load_model(run).predict(folder / name).detections
    with annotating(folder, "--model", run, "--config", tiny_config, cwd=tmp_path) as server:
        editor = Editor(page := new_page(server.link))
        page.wait_for_selector(f"#accept:text('Accept all {len(expected)} ')")
        editor.press(" ")  # which would call a photo without suggestions healthy
        assert editor.saved(folder, name) is None
        page.select_option("#order", "doubt")
        editor.click(*expected.xyxy[0].reshape(2, 2).mean(axis=0))
        assert editor.saved(folder, name) == [(expected.labels[0], *expected.xyxy[0].round())]
        page.mouse.move(*editor.at(*expected.xyxy[1].reshape(2, 2).mean(axis=0)))
        editor.press("Delete", "Enter")
        assert len(editor.saved(folder, name)) == len(expected) - 1
        page.fill("#minutes", "0.1"), page.click("#train")
        page.wait_for_selector("#model-text:text('Suggestions now come from')", timeout=180_000)
        assert call(f"{server.link}api/model")[1]["generation"] == 2
    assert len((tmp_path / "runs/annotate/run/split.csv").read_text().splitlines()) == 1 + 16


def test_only_the_chosen_photos_are_served_and_only_to_this_site(tmp_path):
    photo(tmp_path / "photos/a.jpg"), write(tmp_path / "secret.txt", "secret")
    with annotating(tmp_path / "photos") as server:
        labels = {"healthy": True}
        assert (
            call(f"{address(server)}/labels", labels, "PUT", origin="http://other.example")[0]
            == 403
        )
        assert call(f"{address(server)}/picture", host="rebound.example")[0] == 403
        assert (
            call(f"{address(server, 1)}/picture")[0]
            == call(f"{address(server, -1)}/picture")[0]
            == 422
        )
        assert (
            call(f"{server.link}pages/../server.py")[0]
            == call(f"{server.link}api/photos/stale/0/labels")[0]
            == 404
        )
        for box in (
            {"corners": [5, 5, 1, 1], "label": "a"},
            {"corners": [1, 1, 5, 5], "label": "\x00"},
        ):
            assert call(f"{address(server)}/labels", {"boxes": [box]}, "PUT")[0] == 422
    assert not list(tmp_path.rglob("*.xml"))


@pytest.mark.parametrize("start", ["", "JPEGImages"])
def test_labels_go_where_the_dataset_reader_finds_them(start, tmp_path):
    for name in ("a.jpg", "a.png", "b.jpg", "broken.jpg", "turned.jpg"):
        photo(tmp_path / "JPEGImages" / name, orientation=6 if name == "turned.jpg" else None)
    voc(tmp_path / "Annotations/a.xml", filename="a.png"), voc(tmp_path / "Annotations/turned.xml")
    broken = write(tmp_path / "Annotations/broken.xml", "<annotation>")
    before = content(detect.load_dataset(tmp_path, strict=False))
    with annotating(tmp_path / start) as server:
        assert call(f"{server.link}api/states")[1]["states"] == [
            "unlabelled",
            "boxed",
            "unlabelled",
            "broken",
            "boxed",
        ]
        assert "broken XML" in call(f"{address(server, 3)}/labels")[1]["detail"]
        for number in (0, 1, 2, 4):
            link = f"{address(server, number)}/labels"
            assert call(link, call(link)[1] | {"healthy": True}, "PUT")[0] == 200
    shutil.move(broken, tmp_path / ".broken")
    assert content(detect.load_dataset(tmp_path)) == before | {
        "JPEGImages/a.jpg": [],
        "JPEGImages/b.jpg": [],
    }
    assert len(list(tmp_path.glob("Annotations/*.xml"))) == 4


def test_namesakes_in_two_folders_never_share_a_label_file(tmp_path):
    for name in ("one/a.jpg", "one/same.jpg", "two/b.jpg", "two/same.jpg"):
        photo(tmp_path / "photos" / name)
    voc(tmp_path / "saved/a.xml"), voc(tmp_path / "saved/b.xml")
    for _ in range(2):  # the second time, it finds them again
        workspace = Workspace(tmp_path / "photos", tmp_path / "saved", None)
        assert [workspace.label_file(n).relative_to(tmp_path).as_posix() for n in (0, 1, 3)] == [
            "saved/a.xml",
            "saved/one/same.xml",
            "saved/two/same.xml",
        ]
        voc(workspace.label_file(1)), voc(workspace.label_file(3))
