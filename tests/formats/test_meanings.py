"""Fields, names and encodings that change what a label means."""

import base64
import json

import pytest

import detect
from detect import LesionError, load_dataset
from tests.formats.test_outlines import TRIANGLE, coco, compressed, cvat, labelme
from tests.support import content, photo, voc, write

HEADER = "filename,class,xmin,ymin,xmax,ymax"
TURNED = {"a.jpg": [("spot", 45, 10, 55, 70)]}


@pytest.fixture
def folder(tmp_path):
    photo(tmp_path / "a.jpg")
    return tmp_path


def test_a_table_of_fractions(folder):
    rows = "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\na,spot,1,0.25,1,0.25,0.5,0"
    write(folder / "train.csv", rows + "\na,spot,1,0,0.1,0,0.1,1")
    write(folder / "detections.csv", HEADER + ",score\na.jpg,spot,1,1,9,9,0.5")
    data = load_dataset(folder)
    assert content(data)["a.jpg"][0] == ("spot", 25, 20, 100, 40)
    assert data.photos[0].boxes.crowd.tolist() == [False, True]


@pytest.mark.parametrize("row", ["b.jpg,rust,,,,", "b.jpg,rust", "b.jpg", "b.jpg,rust,1,1"])
def test_a_row_that_lost_its_box_is_no_healthy_photo(folder, row):
    photo(folder / "b.jpg"), write(folder / "l.csv", f"{HEADER}\na.jpg,rust,1,1,9,9\n{row}")
    with pytest.raises(LesionError, match="l.csv, line 3"):
        load_dataset(folder)


def test_a_row_may_say_healthy(folder):
    write(folder / "l.csv", f"{HEADER}\na.jpg,Tomato___healthy,,,,")
    assert content(load_dataset(folder)) == {"a.jpg": []}


@pytest.mark.parametrize(
    ("absent", "other"),
    [
        ("plot9/a.jpg", "plot1/a.jpg"),
        ("north/a.jpg", "plot1/b.jpg"),
        ("plot9/a.jpg", "b.jpg"),
        ("north/a.jpg", "south/a.jpg"),
    ],
)
def test_an_absent_photos_box_does_not_land_on_its_namesake(tmp_path, absent, other):
    photo(tmp_path / "plot1/a.jpg"), photo(tmp_path / "plot1/b.jpg")
    write(tmp_path / "l.csv", f"{HEADER}\n{absent},rust,1,1,9,9\n{other},miner,2,2,9,9")
    with pytest.raises(LesionError, match=f"'{absent}'.* not found"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("words", "splits"),
    [
        ("Hold-out dev Testing", ["test", "val", "test"]),
        ("train eval test", ["train", "val", "test"]),
        ("train dev eval", ["train", "val", "test"]),
        ("train fold2 test", ["train", None, "test"]),
    ],
)
def test_split_names_are_understood_or_named(tmp_path, words, splits):
    rows = [f"{photo(tmp_path / f'{word}.jpg').name},rust,1,1,9,9,{word}" for word in words.split()]
    data = load_dataset(write(tmp_path / "l.csv", "\n".join([HEADER + ",split", *rows])))
    assert [item.split for item in data.photos] == splits
    assert ("'fold2'" in "".join(data.notes)) == (None in splits)


def test_voc_boxes_follow_the_segmentation_lists_where_there_are_no_others(folder):
    voc(folder / "a.xml"), write(folder / "ImageSets/Segmentation/val.txt", "a")
    assert load_dataset(folder).splits == ("val",)
    write(folder / "ImageSets/Main/train.txt", "a")
    assert load_dataset(folder).splits == ("train",)


FOREIGN = [
    ("さび病", "shift_jis"),
    ("斑点", "euc-jp"),
    ("역병", "euc-kr"),
    ("锈", "gb2312"),
    ("白粉病", "big5"),
    ("ржа", "windows-1251"),
    ("żółta", "windows-1250"),
    ("yanıklık", "windows-1254"),
]


@pytest.mark.parametrize(("name", "encoding"), FOREIGN)
def test_a_declared_code_page_is_obeyed(folder, name, encoding):
    text = voc(folder / "a.xml", [(name, 1, 1, 9, 9)]).read_text(encoding="utf-8")
    for saved_as in (encoding, "utf-8"):  # an editor may leave the declaration
        write(
            folder / "a.xml", f'<?xml version="1.0" encoding="{encoding}"?>{text}'.encode(saved_as)
        )
        assert load_dataset(folder).classes == (name,)


@pytest.mark.parametrize(("name", "encoding"), FOREIGN)
def test_an_undeclared_code_page_is_refused_until_named(folder, monkeypatch, name, encoding):
    write(folder / "l.csv", (HEADER + f"\na.jpg,{name},1,1,9,9" * 20).encode(encoding))
    with pytest.raises(LesionError, match="l.csv.*UTF-8.*LESION_CODE_PAGE"):
        load_dataset(folder)
    monkeypatch.setenv("LESION_CODE_PAGE", encoding)
    assert load_dataset(folder).classes == (name,)


@pytest.mark.parametrize(
    "name", ["infecção", "Blattfäule (Größe ½)", "nº 2, 5 mm², 20°C", "l’été – « déjà »", "häät"]
)
def test_western_windows_text_is_read_beside_notes_in_another_code_page(folder, name):
    write(folder / "l.csv", f'{HEADER}\na.jpg,"{name}",1,1,9,9'.encode("cp1252"))
    for notes in ("notes.txt", "notes.csv"):
        write(folder / notes, "さび病,メモ".encode("cp932"))
    assert load_dataset(folder).classes == (name,)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", coco([], bbox=[20, 35, 60, 10], attributes={"rotation": 90.0})),
        (
            "a.xml",
            "<annotation><object><name>spot</name><robndbox><cx>50</cx><cy>40</cy><w>60</w>"
            "<h>10</h><angle>1.5707963</angle></robndbox></object></annotation>",
        ),
        (
            "a.xml",
            "<annotation><object><name>spot</name><bndbox><xmin>20</xmin><ymin>35</ymin><xmax>80"
            "</xmax><ymax>45</ymax></bndbox><attributes><attribute><name>rotation</name>"
            "<value>90.0</value></attribute></attributes></object></annotation>",
        ),
        (
            "a.xml",
            "<annotation><imagesize/><object><name>spot</name><polygon><pt><x>20</x><y>35</y></pt>"
            "<pt><x>80</x><y>45</y></pt></polygon><attributes>rotation=90.0</attributes></object>"
            "</annotation>",
        ),
    ],
    ids=["cvat-coco", "rolabelimg", "cvat-voc", "cvat-labelme"],
)
def test_a_turn_is_read_wherever_a_tool_keeps_it(folder, name, text):
    write(folder / name, text)
    assert content(load_dataset(folder)) == TURNED


def test_cvats_brush_masks_are_lesions_and_cocos_crowds_are_not(folder):
    document = json.loads(coco(compressed(TRIANGLE), iscrowd=1))
    (mask,) = document["annotations"]
    box = mask | {"iscrowd": 0, "bbox": [1, 1, 9, 9], "segmentation": []}
    document["annotations"] += [
        mask | {"attributes": {"occluded": False}},
        box,
        box | {"ignore": 1},
    ]
    write(folder / "a.json", json.dumps(document))
    assert load_dataset(folder).photos[0].boxes.crowd.tolist() == [True, False, False, True]


def test_labelmes_groups_and_ignored_regions(folder, tmp_path_factory):
    halves = [[(10, 10), (20, 10), (20, 30)], [(25, 10), (40, 30), (25, 30)]]
    shapes = [{"label": "blight", "points": points, "group_id": 0} for points in halves]
    ignored = {"label": "__ignore__", "points": [(60, 50), (90, 70)], "shape_type": "rectangle"}
    write(folder / "a.json", labelme(*shapes, ignored))
    photo(folder / "b.jpg"), write(folder / "b.json", labelme(ignored, imagePath="b.jpg"))
    data = load_dataset(folder)
    assert data.summary() == "2 photos (1 healthy), 1 box, 1 class"
    assert data.photos[0].boxes.crowd.tolist() == [False, True]
    assert len(data.photos[0].boxes.outlines[0].rings) == 2
    out = tmp_path_factory.mktemp("out")
    detect.convert(data, out / "l.csv", "csv")
    assert (out / "l.csv").read_text().splitlines()[1:] == [
        "a.jpg,100,80,blight,10,10,40,30",
        "b.jpg,100,80,,,,,",
    ]
    detect.convert(data, out / "again", "labelme")
    assert "__ignore__" in (out / "again/b.json").read_text()


def test_cvats_grouped_polygons_are_one_lesion(folder):
    parts = ("10,10;20,10;20,30", "25,10;40,30;25,30")
    write(
        folder / "a.xml",
        cvat("".join(f'<polygon label="x" group_id="1" points="{p}"/>' for p in parts)),
    )
    assert content(load_dataset(folder)) == {"a.jpg": [("x", 10, 10, 40, 30)]}


def test_a_flag_for_the_whole_photo_is_not_healthy(folder):
    write(folder / "a.json", labelme(flags={"rust": True, "healthy": False}))
    photo(folder / "b.jpg"), write(folder / "b.json", labelme(flags={"healthy": True}))
    with pytest.raises(LesionError, match="only flags for whole photos.*'rust'"):
        load_dataset(folder)
    photo(folder / "c.jpg")
    write(folder / "c.json", labelme({"label": "rust", "points": [(1, 1), (9, 9)]}))
    data = load_dataset(folder, unlabelled_healthy=True)
    assert list(content(data)) == ["b.jpg", "c.jpg"] and data.unlabelled == (folder / "a.jpg",)


def test_cvats_tags_are_not_healthy_either(folder):
    write(folder / "a.xml", cvat('<tag label="rust"/>'))
    with pytest.raises(LesionError, match="only flags for whole photos"):
        load_dataset(folder)


def test_a_photo_that_is_only_inside_its_labelme_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    jpeg = photo(tmp_path / "gone/a.jpg").read_bytes()
    shape = {"label": "rust", "points": [(1, 1), (9, 9)]}
    for name in ("in/train/a.json", "in/val/a.json"):
        write(tmp_path / name, labelme(shape, imageData=base64.b64encode(jpeg).decode()))
    data = load_dataset(tmp_path / "in")
    assert [(item.name, item.split) for item in data.photos] == [
        ("train/a.jpg", "train"),
        ("val/a.jpg", "val"),
    ]
    assert data.photos[0].path.read_bytes() == jpeg and not list(tmp_path.glob("in/*/*.jpg"))


def test_label_studios_separate_controls_in_json_min(folder):
    box = {"x": 55, "y": 12.5, "width": 60, "height": 12.5, "rotation": 90}
    box |= {"original_width": 100, "original_height": 80}
    record = {"image": "a.jpg", "annotator": 1, "box": [box], "label": [box | {"labels": ["spot"]}]}
    write(folder / "a.json", json.dumps([record]))
    assert content(load_dataset(folder)) == TURNED


@pytest.mark.parametrize(
    ("data", "target"),
    [
        ({"image": "a.jpg", "lower": "b.jpg"}, {"to_name": "lower"}),
        ({"pages": ["a.jpg", "b.jpg"]}, {"to_name": "image", "item_index": 1}),
        ({"upper": "a.jpg", "lower": "b.jpg"}, {"to_name": "second"}),
    ],
)
def test_two_photos_in_a_label_studio_task(folder, data, target):
    photo(folder / "b.jpg")
    value = {"x": 10, "y": 25, "width": 20, "height": 25, "rectanglelabels": ["rust"]}
    task = {"data": data, "annotations": [{"result": [{"value": value, **target}]}]}
    write(folder / "tasks.json", json.dumps([task]))
    if target["to_name"] == "second":
        with pytest.raises(LesionError, match="may be on any of the photos upper, lower"):
            load_dataset(folder)
    else:
        assert content(load_dataset(folder)) == {"a.jpg": [], "b.jpg": [("rust", 10, 20, 30, 40)]}


def test_a_stale_class_list_does_not_beat_data_yaml(tmp_path):
    photo(tmp_path / "images/one/a.jpg"), write(tmp_path / "labels/one/a.txt", "0 .5 .5 .2 .2")
    write(tmp_path / "labels/one/classes.txt", "dog\nrust")
    given = write(tmp_path / "data.yaml", "val: images/one\nnames: [rust]")
    assert load_dataset(given).classes == ("rust",)
    with pytest.raises(LesionError, match="classes.txt: class 0 is 'dog' here, but 'rust'"):
        load_dataset(tmp_path)
    write(tmp_path / "labels/one/classes.txt", "rust")
    assert load_dataset(tmp_path).splits == ("val",)


def test_an_unknown_labelme_shape_does_not_pass_for_a_box(folder):
    shape = {"label": "spot", "points": [[10, 10], [50, 10], [10, 40]]}
    write(folder / "a.json", labelme(shape | {"shape_type": " Polygon"}))
    assert load_dataset(folder).photos[0].boxes.outlined.all()
    write(folder / "a.json", labelme(shape | {"shape_type": "spline"}))
    with pytest.raises(LesionError, match="a.json.*'spline'"):
        load_dataset(folder)


def test_a_via_row_without_its_shape_is_no_healthy_photo(folder):
    write(folder / "via.csv", "filename,region_shape_attributes,region_attributes\na.jpg,,{}")
    with pytest.raises(LesionError, match="line 2: the shape is missing"):
        load_dataset(folder)


def test_full_width_letters_and_hard_spaces_make_no_new_class(folder):
    names = ["leaf\xa0rust", "leaf\xa0rust", "ｌｅａｆ rust"]
    write(folder / "l.csv", HEADER + "".join(f"\na.jpg,{name},1,1,9,9" for name in names))
    assert load_dataset(folder).classes == ("leaf rust",)


def test_run_lengths_may_be_written_as_decimals(folder):
    write(folder / "l.json", coco({"counts": [810.0, 5.0, 75.0, 5.0], "size": [80.0, 100.0]}))
    assert content(load_dataset(folder))["a.jpg"] == [("spot", 10, 10, 12, 15)]
