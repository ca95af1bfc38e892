"""In the browser: clicks, outlines, the measurement, fingers, the trackpad and the keyboard."""

import json

import numpy as np
import pytest
from PIL import Image

import detect
from detect.core import geometry
from tests.inference.fakes import spotted_leaf
from tests.support import voc
from tests.web.annotating import Spots

TABLET = {"viewport": {"width": 820, "height": 1100}, "has_touch": True}
SQUARE = [(20, 20), (50, 20), (50, 50), (20, 50)]


@pytest.fixture
def leaf(folder):
    """In place of the first photo: a leaf with spots of radius 25 and 10."""
    Image.fromarray(spotted_leaf()).save(folder / "a.jpg", quality=98, subsampling=0)


def outlines(editor):
    editor.settle()
    return detect.load_dataset(editor.folder).photos[0].boxes.outlines


def area(outline):
    return outline.mask((0, 0, 300, 200)).sum()


def view(editor):
    return json.loads(editor.page.get_attribute("#stage", "data-view"))


class Fingers:
    def __init__(self, editor):
        self.editor, self.session = editor, editor.page.context.new_cdp_session(editor.page)

    def swipe(self, *moves):
        """Each finger goes from one point of the photo, as it is shown now, to another."""
        ways = [
            np.linspace(self.editor.at(*move[:2]), self.editor.at(*move[2:]), 4) for move in moves
        ]
        for count in range(1, len(ways) + 1):  # one lands after the other
            self._send("touchStart", [way[0] for way in ways[:count]])
        for step in range(1, 4):
            self._send("touchMove", [way[step] for way in ways])
        self._send("touchEnd", [])

    def _send(self, kind, points):
        touches = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(points)]
        self.session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})


def test_one_click_outlines_a_lesion_or_the_leaf_and_the_percent_follows(leaf, annotate):
    editor = annotate()
    editor.click(103, 98), editor.settle(), editor.click(150, 160), editor.settle()
    editor.click(200, 90), editor.settle(), editor.click(3, 3)
    editor.sees("#notice", "Nothing stands out")
    labels, *corners = zip(*editor.saved(), strict=True)
    assert labels == ("rust", "leaf", "rust")
    expected = [(75, 75, 126, 126), (10, 10, 291, 191), (190, 80, 211, 101)]
    assert np.abs(np.transpose(corners) - expected).max() <= 2
    areas = [area(outline) for outline in outlines(editor)]
    assert areas == pytest.approx(np.pi * np.array([25**2, 140 * 90, 10**2]), rel=0.15)

    def percent(count):
        editor.sees("#severity", f"{count} · "), editor.sees("#severity", "% of leaf")
        return float(editor.page.text_content("#severity").split()[3].rstrip("%"))

    assert percent("2 lesions") == pytest.approx(100 * (areas[0] + areas[2]) / areas[1], rel=0.05)
    editor.click(100, 100), editor.press("Delete")
    assert percent("1 lesion") == pytest.approx(100 * areas[2] / areas[1], rel=0.05)


def test_a_click_accepts_a_suggestion_unless_it_is_on_another_lesion_in_it(leaf, annotate):
    editor = annotate(Spots((120, 40, 220, 160)))
    editor.sees("#accept", "Accept all 1"), editor.click(200, 90)
    assert editor.saved()[0][1:] == pytest.approx((190, 80, 211, 101), abs=2)
    editor.click(135, 140)
    assert editor.saved()[1] == ("rust", 120, 40, 220, 160)


def test_a_better_box_for_a_loose_suggestion_keeps_its_class(leaf, annotate):
    model = Spots((66, 72, 132, 130), label="blight")
    model.classes, model.found = ("rust", "blight"), model.found.replace(scores=np.array([0.55]))
    editor = annotate(model)
    editor.sees("#accept", "Accept all 1"), editor.click(110, 100)
    ((label, *corners),) = editor.saved()
    fits = geometry.iou(np.array([corners, *model.found.xyxy]), np.array([75, 75, 126, 126]))
    assert label == "blight" and fits[0] > 0.75 > fits[1]


def test_outlines_are_drawn_corrected_and_survive_labelimg(folder, annotate):
    editor = annotate()
    editor.press("o"), editor.stroke(*SQUARE, (20, 22))
    assert area(*outlines(editor)) == pytest.approx(900, abs=15)
    editor.click(35, 35), editor.stroke((45, 30), (60, 30), (60, 40), (45, 40))
    assert area(*outlines(editor)) == pytest.approx(1000, abs=15)
    editor.stroke((15, 30), (30, 30), (30, 40), (15, 40))
    assert area(*outlines(editor)) == pytest.approx(900, abs=15)
    editor.drag(50, 50, 50, 60)
    assert area(*outlines(editor)) == pytest.approx(1050, abs=15)
    editor.press("Escape"), editor.drag(40, 35, 20, 15)
    assert outlines(editor)[0].bounds == pytest.approx([0, 0, 40, 40], abs=0.2)
    editor.press("o")
    for corner in ((70, 50), (90, 50), (90, 70), (70, 50)):
        editor.click(*corner)
    before = [area(outline) for outline in outlines(editor)]
    assert before[1] == pytest.approx(200, abs=15)

    labelimg = pytest.importorskip("libs.pascal_voc_io")
    writer = labelimg.PascalVocWriter("plot", "a.jpg", (80, 100, 3))
    for name, points, *_ in labelimg.PascalVocReader(str(folder / "a.xml")).get_shapes():
        writer.add_bnd_box(*np.maximum([*points[0], *points[2]], 1), name, False)
    writer.add_bnd_box(60, 5, 80, 25, "miner", False), writer.save(str(folder / "a.xml"))
    editor.sees("#severity", "3 lesions"), editor.press("Escape"), editor.drag(5, 60, 15, 70)
    assert [outline and area(outline) for outline in outlines(editor)] == [*before, None, None]


def test_two_fingers_move_the_view_and_never_a_box(folder, annotate, browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium's protocol has several fingers")
    voc(folder / "a.xml")
    editor = annotate(Spots((60, 50, 80, 70)), **TABLET)
    page, fingers, start = editor.page, Fingers(editor), view(editor)
    stage = page.locator("#stage").bounding_box()
    assert stage["width"] > 780 and stage["height"] > 550
    for panel in ("nav", "aside"):
        assert page.locator(panel).bounding_box()["y"] >= stage["y"] + stage["height"]

    fingers.swipe((45, 40, 40, 40), (55, 40, 60, 40))
    assert view(editor)["scale"] == pytest.approx(2 * start["scale"], rel=0.02)
    page.tap("#fit"), page.touchscreen.tap(*editor.at(20, 30))
    fingers.swipe((15, 30, 25, 35), (25, 30, 35, 35))
    assert view(editor)["x"] == pytest.approx(start["x"] + 10 * start["scale"], abs=2)
    assert editor.saved() == [("spot", 10, 20, 30, 40)]

    fingers.swipe((20, 30, 22, 33)), fingers.swipe((50, 10, 70, 30))
    assert editor.saved() == [("spot", 12, 23, 32, 43), ("rust", 50, 10, 70, 30)]
    page.tap("#erase-tool")
    for point in ((70, 60), (60, 20)):
        page.touchscreen.tap(*editor.at(*point))
    editor.sees("#accept", "No suggestions")
    assert editor.saved() == [("spot", 12, 23, 32, 43)]


def test_scrolling_pans_and_a_pinch_zooms_about_the_pointer(annotate):
    editor = annotate()
    page, start = editor.page, view(editor)
    editor.hover(30, 30), page.mouse.wheel(20, -30)
    page.wait_for_function(f"() => JSON.parse(stage.dataset.view).x < {start['x']}")
    assert view(editor) == pytest.approx(start | {"x": start["x"] - 20, "y": start["y"] + 30})
    editor.hover(30, 30)
    before = editor.at(30, 30)
    page.keyboard.down("Control"), page.mouse.wheel(0, -20)
    page.wait_for_function(f"() => JSON.parse(stage.dataset.view).scale > {start['scale']}")
    assert editor.at(30, 30) == pytest.approx(before, abs=1)


def test_the_keyboard_alone_draws_selects_accepts_and_rejects(leaf, annotate):
    editor = annotate(Spots((20, 20, 40, 40), (20, 160, 40, 180)))
    editor.sees("#accept", "Accept all 2")
    editor.press("n", "Delete", "Shift+n", "Enter")
    assert editor.saved() == [("rust", 20, 160, 40, 180)]
    editor.press("n", "ArrowRight", "Shift+ArrowDown", "2", "Escape")
    assert editor.saved() == [("miner", 21, 160, 41, 181)]
    editor.press("b", *["ArrowRight", "ArrowDown"] * 3, "b")
    assert editor.saved()[1][:3] == ("miner", 150, 100)
    editor.press(*["ArrowLeft"] * 14, *["ArrowUp"] * 3, "c")
    assert editor.saved()[2][1:] == pytest.approx((75, 75, 126, 126), abs=2)
