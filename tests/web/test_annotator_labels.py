"""In the browser: no label changes or vanishes unless the user says so."""

import pytest
from lxml import etree
from PIL import Image

import detect
from detect.formats.voc import MODEL_MARK
from tests.support import needs_posix, photo, voc, write
from tests.web.annotating import Spots, second_tab, wait_until

RICH = """<annotation><filename>a.jpg</filename><plot>7</plot><!-- by the gate -->
<size><width>100</width><height>80</height></size>
<object id="9"><name>spot</name><rater>Ré</rater>
<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>
</object></annotation>"""
FIRST, SECOND, THIRD = (10, 20, 30, 40), (50, 20, 70, 40), (40, 50, 60, 70)


def test_one_key_gives_all_lesions_a_class_and_spares_leaves_and_suggestions(annotate):
    editor = annotate(Spots((75, 55, 95, 75)))
    editor.add_class("rust"), editor.press("g")
    editor.sees("#notice", "No lesion is boxed yet")
    editor.drag(*FIRST), editor.add_class("mildew"), editor.drag(*SECOND)
    editor.add_class("leaf"), editor.drag(*THIRD), editor.press("g")
    editor.sees("#notice", "Choose the class of the lesions")
    before = editor.saved()
    editor.add_class("miner"), editor.press("g")
    assert sorted(editor.saved()) == [("leaf", *THIRD), ("miner", *FIRST), ("miner", *SECOND)]
    editor.press("Control+z")
    assert sorted(editor.saved()) == sorted(before)
    editor.click(20, 30), editor.page.click("#relabel-all")  # the selected box's class is lit
    assert sorted(editor.saved()) == [("leaf", *THIRD), ("rust", *FIRST), ("rust", *SECOND)]


def test_drawing_editing_and_reloading_to_the_pixel(folder, annotate):
    editor = annotate()
    editor.add_class("<b>Rußtau"), editor.drag(*FIRST)
    editor.drag(20, 30, 25, 33), editor.drag(35, 43, 60, 70)
    assert editor.saved() == [("<b>Rußtau", 15, 23, 60, 70)]
    editor.press("w"), editor.drag(40, 50, 30, 44), editor.click(35, 47)
    editor.press("1", "ArrowLeft", "x")
    assert editor.saved() == [("<b>Rußtau", 15, 23, 60, 70), ("rust", 29, 44, 39, 50)]
    editor.press("2", "Delete")
    assert len(editor.saved()) == 1
    editor.reload()
    editor.press("Control+z", "Control+z", "Control+z", "Control+Shift+z", " ")
    editor.go("d", "b.jpg"), editor.press("h")
    assert editor.saved("b.jpg") == []
    editor.sees("#progress-text", "2 of 2 labelled")

    editor.reload(), editor.go("a", "a.jpg")
    editor.drag(34, 47, 104, 47), editor.settle()  # it stops at the photo's edge
    reader = pytest.importorskip("libs.pascal_voc_io").PascalVocReader(str(folder / "a.xml"))
    shapes = [(name, at[0], at[2], difficult) for name, at, _, _, difficult in reader.get_shapes()]
    assert shapes == [("<b>Rußtau", (15, 23), (60, 70), False), ("rust", (90, 44), (100, 50), True)]
    assert reader.verified


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_small_spot_on_a_large_turned_photo(suffix, folder, annotate, tmp_path):
    image = Image.new("RGB", (4000, 3000), "green")
    image.paste("red", (1000, 500, 1006, 506))
    (exif := Image.Exif())[0x0112] = 6
    image.save(folder / f"0.{suffix}", exif=exif, subsampling=0, quality=95, compress_level=1)
    editor = annotate()
    editor.hover(2497, 1003), editor.press(*["+"] * 9)
    editor.drag(2497, 1003, 2477, 993, button="right")
    x, y = editor.at(2497, 1003)
    clip = {"x": x + 5, "y": y + 5, "width": 1, "height": 1}
    editor.page.screenshot(clip=clip, caret="initial", path=tmp_path / "spot.png")
    assert Image.open(tmp_path / "spot.png").getpixel((0, 0))[0] > 200
    editor.drag(2494, 1000, 2500, 1006)
    assert editor.saved(f"0.{suffix}") == [("rust", 2494, 1000, 2500, 1006)]


@needs_posix
def test_opening_changes_nothing_and_editing_keeps_links_and_unknown_fields(
    folder, annotate, tmp_path
):
    (folder / "a.xml").symlink_to(linked := write(tmp_path / "a.xml", RICH))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    editor = annotate()
    editor.click(20, 30), editor.sees("#severity", "1 lesion")
    assert before == {path: path.read_bytes() for path in folder.iterdir()}
    editor.press("Delete")
    assert editor.saved() is None  # unlabelled, and not healthy
    editor.press("Control+z"), editor.drag(20, 30, 22, 30)
    assert editor.saved() == [("spot", 12, 20, 32, 40)]
    assert (folder / "a.xml").is_symlink() and "by the gate" in linked.read_text()
    root = etree.parse(linked)
    kept = [root.findtext(field) for field in ("plot", "object/rater", "object/bndbox/xmin")]
    assert kept == ["7", "Ré", "12"] and root.find("object").get("id") == "9"


def test_the_first_class_names_all_earlier_boxes_and_later_ones_rename_none(folder, annotate):
    (folder / "classes.txt").unlink()
    editor = annotate()
    for corners in (FIRST, SECOND, THIRD):
        editor.drag(*corners)
    assert len(editor.saved()) == 3
    editor.page.keyboard.type("rust\n")
    editor.drag(80, 60, 90, 70), editor.add_class("miner"), editor.press("1", "2")
    editor.click(20, 30), editor.add_class("mite")
    assert [box[0] for box in editor.saved()] == ["rust"] * 4
    assert [name for name, _ in editor.classes()] == ["rust", "miner", "mite"]


def test_digits_and_colours_outlast_a_reload_and_a_restart(folder, annotate):
    (folder / "classes.txt").unlink()
    editor = annotate()
    for name in ("zebra", "unused", "apple"):
        editor.add_class(name)
    editor.drag(*FIRST), editor.go("d", "b.jpg"), editor.press("1"), editor.drag(*FIRST)
    editor.settle()
    before = editor.classes()
    editor.server.restart(), editor.reload()
    assert editor.classes() == before and len({colour for _, colour in before}) == 3
    editor.press("3"), editor.drag(*SECOND)
    assert editor.saved("b.jpg") == [("zebra", *FIRST), ("apple", *SECOND)]


def test_controls_keep_their_own_keys(annotate):
    editor = annotate(Spots(FIRST))
    page = editor.page
    editor.sees("#accept", "Accept all 1")
    page.focus("#search"), editor.press("Tab", "ArrowDown", " ", "Enter")
    assert page.input_value("#filter") == "unlabelled model"
    page.focus("#brightness"), editor.press("ArrowRight", "Enter", " ")
    assert page.input_value("#brightness") == "1.05"
    page.focus("#next"), editor.go("Enter", "b.jpg")
    page.focus("#previous"), editor.go(" ", "a.jpg")
    page.focus("#list"), editor.go("ArrowDown", "b.jpg")
    assert editor.saved() is None and editor.saved("b.jpg") is None
    page.click("#previous"), editor.sees("#name", "a.jpg"), editor.sees("#accept", "all 1")
    editor.press("Enter")  # after a click, the keys are the photo's again
    assert editor.saved() == [("rust", *FIRST)]


def test_space_twice_undoes_itself(annotate):
    editor = annotate()
    editor.sees("#accept", "No suggestions"), editor.press(" ")
    assert editor.saved() == []
    editor.reload(), editor.press(" ")
    assert editor.saved() is None
    editor.press("h", " ", " ")
    assert editor.saved() == []


def test_a_slip_saves_and_moves_nothing(folder, annotate):
    voc(folder / "a.xml")
    editor = annotate()
    mouse = editor.page.mouse
    for x, y in (editor.at(70, 60), editor.at(20, 30), editor.at(30, 40)):
        mouse.move(x, y), mouse.down(), mouse.move(x + 3, y + 3), mouse.up()
    editor.drag(50, 70, 90, 70.1)
    assert editor.saved() == [("spot", *FIRST)] and editor.page.is_disabled("#undo")


def test_two_windows_keep_both_sets_and_undo_only_their_own(annotate):
    editor = annotate()
    other = second_tab(editor)
    editor.page.route("**/news*", lambda route: route.abort())  # it doesn't learn of the other
    other.drag(*FIRST), other.settle()
    editor.drag(*SECOND)
    assert editor.saved() == [("rust", *FIRST), ("rust", *SECOND)]
    other.sees("#severity", "2 lesions")
    other.drag(*THIRD), other.settle()
    editor.press("Control+z")
    assert editor.saved() == [("rust", *FIRST), ("rust", *THIRD)]


def test_boxes_drawn_while_the_server_is_down_outlast_the_tab_and_a_new_photo(folder, annotate):
    editor = annotate()
    editor.server.stop(), editor.drag(*FIRST), editor.sees("#failure", "a.jpg is not saved")
    photo(folder / "0.jpg"), editor.server.start()
    assert editor.saved() == [("rust", *FIRST)]
    editor.sees("#progress-text", "1 of 3 labelled")

    editor.server.stop(), editor.add_class("mite"), editor.drag(*SECOND)
    editor.page.close(), editor.server.start()
    assert second_tab(editor).saved() == [("rust", *FIRST), ("mite", *SECOND)]


def test_rejections_are_stored_and_undone_one_by_one(annotate):
    editor = annotate(Spots(FIRST, SECOND, THIRD))
    editor.sees("#accept", "Accept all 3")
    editor.click(20, 30), editor.hover(60, 30), editor.press("Delete", "Control+z")
    editor.sees("#accept", "Accept all 2")
    assert editor.saved() == [("rust", *FIRST)]
    editor.press("Delete"), editor.click(20, 30), editor.press("Delete")
    assert editor.saved() is None
    editor.server.restart(), editor.reload(), editor.sees("#accept", "Accept all 1")
    editor.press("Enter")
    assert editor.saved() == [("rust", *THIRD)]


def test_pending_and_failed_suggestions_don_t_look_like_none(annotate):
    (model := Spots()).gate.clear()
    editor = annotate(model)
    editor.sees("#accept", "Looking"), editor.press(" ")
    model.fault = "the model broke"
    model.gate.set(), editor.sees("#model-failure", "the model broke"), editor.press(" ")
    assert editor.saved() is None and editor.page.text_content("#accept") == "Suggestions failed"


def test_a_pre_label_keeps_its_mark_until_it_is_verified(folder, annotate):
    source = f"<source><database>{MODEL_MARK}</database></source>"
    write(folder / "a.xml", RICH.replace("<plot>", f"{source}<plot>"))
    editor = annotate()
    editor.page.select_option("#filter", label="Not verified")
    assert editor.listed() == ["a.jpg"]
    editor.page.focus("#stage"), editor.press(" ")
    assert editor.saved() == [("spot", *FIRST)] and editor.listed() == []
    for undone in (["Control+z"], ["n", "Delete", "Control+z"]):
        editor.press(*undone), editor.settle(), editor.reload()
        assert editor.page.get_attribute("#rows div", "class") == "model"


def test_the_list_follows_other_tools_and_lists_by_class(folder, annotate):
    editor = annotate()
    editor.page.select_option("#filter", label="To do"), editor.page.focus("#stage")
    editor.drag(*FIRST)
    assert editor.listed() == ["b.jpg"]
    editor.go("d", "b.jpg"), editor.go("a", "a.jpg")
    voc(folder / "b.xml"), photo(folder / "c.jpg")
    editor.sees("#progress-text", "2 of 3 labelled; 1 listed")
    editor.page.select_option("#filter", ""), editor.page.select_option("#class-filter", "spot")
    assert editor.listed() == ["b.jpg"]


def test_classes_are_renamed_merged_and_removed_with_undo(folder, annotate):
    voc(folder / "a.xml", [("Rust", *FIRST), ("miner", *SECOND)])
    voc(folder / "b.xml", [("rust", *FIRST)])
    editor = annotate()
    page, before = editor.page, editor.classes()

    def labels():
        return [[box[0] for box in editor.saved(name) or ()] for name in ("a.jpg", "b.jpg")]

    def change(name):
        editor.press("1"), page.click("#edit-class")
        page.click("#remove-class") if name is None else page.keyboard.type(f"{name}\n")
        editor.sees("#notice", "Done on every photo")
        editor.press("Escape")

    change("blight")
    assert labels() == [["blight", "miner"], ["blight"]]
    assert editor.classes() == [["blight", before[0][1]], before[1]]
    change("Miner")
    assert labels() == [["miner", "miner"], ["miner"]] and editor.classes() == [before[1]]
    change(None)
    assert editor.saved() is None and editor.saved("b.jpg") is None  # and not healthy
    editor.press("Control+z")
    assert labels() == [["miner", "miner"], ["miner"]]
    editor.drag(20, 30, 22, 30), editor.settle()
    editor.server.restart(), editor.reload(), page.click("#undo-class")
    assert labels() == [["blight", "miner"], ["blight"]]
    page.click("#undo-class")
    assert labels() == [["rust", "miner"], ["rust"]] and editor.classes() == before


def test_undo_brings_a_box_back_under_its_class_s_new_name(annotate):
    editor = annotate()
    editor.drag(*FIRST), editor.press("n", "Delete"), editor.page.click("#edit-class")
    editor.page.keyboard.type("blight\n"), editor.sees("#notice", "Done on every photo")
    editor.reload(), editor.press("Control+z")
    assert editor.saved() == [("blight", *FIRST)]


@pytest.mark.parametrize("format", ["yolo", "coco", "labelme", "csv"])
def test_other_formats_show_and_are_never_rewritten(format, folder, annotate):
    if format == "yolo":
        write(folder / "a.txt", "1 0.2 0.375 0.2 0.25"), write(folder / "b.txt", "0 .5 .5 .2 .2")
    elif format == "labelme":
        for stem in "ab":
            shape = '{"label": "miner", "shape_type": "rectangle", "points": [[10,20],[30,40]]}'
            write(folder / f"{stem}.json", f'{{"imagePath": "{stem}.jpg", "shapes": [{shape}]}}')
    elif format == "coco":
        text = """{"categories": [{"id": 1, "name": "miner"}],
        "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "b.jpg"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 20, 20, 20]},
        {"id": 2, "image_id": 2, "category_id": 1, "bbox": [10, 20, 20, 20]}]}"""
        write(folder / "coco.json", text)
    else:
        rows = "a.jpg,miner,10,20,30,40\nb.jpg,miner,10,20,30,40"
        write(folder / "labels.csv", f"filename,class,xmin,ymin,xmax,ymax\n{rows}")
    originals = {path: path.read_bytes() for path in folder.iterdir()}
    editor = annotate()
    editor.sees("#progress-text", "2 of 2 labelled"), editor.drag(*SECOND)
    assert editor.saved() == [("miner", *FIRST), ("rust", *SECOND)]
    assert len(editor.saved("b.jpg")) == 1
    editor.go("d", "b.jpg"), editor.press("n", "Delete")
    assert editor.saved("b.jpg") is None
    editor.server.restart(), editor.reload(), editor.sees("#progress-text", "1 of 2 labelled")
    assert all(path.read_bytes() == data for path, data in originals.items())
    assert len(detect.load_dataset(folder)) == 1


@pytest.mark.parametrize(
    ("key", "boxes"), [("Control+z", 1), ("Delete", 1), ("Enter", 2), (None, 2)]
)
def test_a_click_s_late_answer_respects_what_the_user_did_meanwhile(key, boxes, annotate):
    editor, held = annotate(Spots((10, 10, 30, 30))), []
    editor.sees("#accept", "Accept all"), editor.drag(60, 40, 80, 60)
    editor.page.route("**/pick?*", lambda route: held.append(route))
    editor.click(16, 16)  # off the middle, so the server is asked what is meant
    wait_until(lambda: editor.page.wait_for_timeout(20) or held)
    if key:
        editor.press(key)
        with editor.page.expect_request_finished(lambda request: "pick?" in request.url):
            held[0].fulfill(json={"corners": [11, 11, 30, 30], "outline": None, "organ": None})
    else:  # a suggestion needs no server to be accepted
        held[0].abort()
    editor.page.wait_for_timeout(200)
    corners = [box[1:] for box in editor.saved()]
    assert corners == [(60, 40, 80, 60), (10, 10, 30, 30)][:boxes]
    if key == "Enter":  # the click left no empty step
        editor.press("Control+z")
        assert len(editor.saved()) == 1
