"""The annotator's server and its files."""

import shutil
import socket
import threading
import time
from contextlib import ExitStack, suppress
from http.client import HTTPException

import pytest

import detect
from detect.web.class_list import ClassList
from detect.web.workspace import Workspace
from tests.support import call, content, photo, serving, voc, write
from tests.web.annotating import Annotator, Spots, address


def annotating(folder, *options, **more):
    return serving("annotate", folder, "--no-browser", *options, **more)


def test_a_kill_loses_no_change_that_was_answered(tmp_path):
    photo(tmp_path / "a.jpg")
    for wait in (0.0, 0.007):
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


def test_only_the_chosen_photos_are_served_and_only_to_this_site(folder):
    server = Annotator(folder, Spots())
    link = address(server)
    assert call(f"{link}/labels", {"healthy": True}, "PUT", origin="http://other.example")[0] == 403
    assert call(f"{link}/picture", host="rebound.example")[0] == 403
    assert call(f"{server.link}pages/../server.py")[0] == 404
    assert call(f"{server.link}api/photos/stale/labels")[0] == 404
    for wrong in ({"corners": [5, 5, 1, 1]}, {"label": "\x00"}, {"outline": [[[1, 1]]]}):
        box = {"corners": [1, 1, 5, 5], "label": "a"} | wrong
        assert call(f"{link}/labels", {"boxes": [box]}, "PUT")[0] == 422
    for name in ("", " ", "a\x00"):
        assert call(f"{server.link}api/classes/add", {"name": name})[0] == 422
    server.stop()
    assert not list(folder.rglob("*.xml"))


@pytest.mark.parametrize("start", ["", "JPEGImages"])
def test_labels_go_where_the_dataset_reader_finds_them(start, tmp_path):
    for name in ("a.jpg", "a.png", "b.jpg", "broken.jpg", "turned.jpg"):
        photo(tmp_path / "JPEGImages" / name, orientation=6 if name == "turned.jpg" else None)
    voc(tmp_path / "Annotations/a.xml", filename="a.png"), voc(tmp_path / "Annotations/turned.xml")
    broken = write(tmp_path / "Annotations/broken.xml", "<annotation>")
    before = content(detect.load_dataset(tmp_path, strict=False))
    (workspace := Workspace(tmp_path / start)).scan()
    states = [summary.state for summary in workspace.summaries.values()]
    assert states == ["unlabelled", "boxed", "unlabelled", "broken", "boxed"]
    keys = list(workspace.photos)
    with pytest.raises(detect.LesionError, match="broken XML"):
        workspace.read(keys.pop(3))
    for key in keys:
        workspace.write(key, workspace.read(key).model_copy(update={"healthy": True}))
    shutil.move(broken, tmp_path / ".broken")
    healthy = {"JPEGImages/a.jpg": [], "JPEGImages/b.jpg": []}
    assert content(detect.load_dataset(tmp_path)) == before | healthy
    assert len(list(tmp_path.glob("Annotations/*.xml"))) == 4


def test_namesakes_in_two_folders_never_share_a_label_file(tmp_path):
    for name in ("one/a.jpg", "one/same.jpg", "two/b.jpg", "two/same.jpg"):
        photo(tmp_path / "photos" / name)
    voc(tmp_path / "saved/a.xml"), voc(tmp_path / "saved/b.xml")
    for _ in range(2):  # the second time, it finds them again
        workspace = Workspace(tmp_path / "photos", tmp_path / "saved")
        files = list(map(workspace.label_file, workspace.photos))
        names = [file.relative_to(tmp_path / "saved").as_posix() for file in files]
        assert names == ["a.xml", "one/same.xml", "b.xml", "two/same.xml"]
        voc(files[1]), voc(files[3])


def test_a_turned_box_keeps_its_turn_until_it_is_moved(folder):
    shape = "<cx>50</cx><cy>40</cy><w>40</w><h>20</h><angle>1.5707963</angle>"
    turned = f"<object><name>rust</name><robndbox>{shape}</robndbox></object>"
    write(folder / "a.xml", f"<annotation>{turned}</annotation>")
    workspace = Workspace(folder)
    key = next(iter(workspace.photos))
    for corners, keeps_turn in (((40, 20, 60, 60), True), ((1, 2, 30, 40), False)):
        sheet = workspace.read(key)
        sheet.verified, sheet.boxes[0].corners = True, corners
        workspace.write(key, sheet)
        assert content(detect.load_dataset(folder)) == {"a.jpg": [("rust", *corners)]}
        assert ("robndbox" in (folder / "a.xml").read_text()) == keeps_turn


@pytest.mark.parametrize("start", ["", "images", "images/train"])
def test_any_photo_folder_of_a_yolo_set_shows_its_labels_and_edits_train(start, tmp_path):
    write(tmp_path / "data.yaml", "train: images/train\nval: images/val\nnames: [rust]")
    for name in ("train/a", "train/b", "val/c"):
        photo(tmp_path / f"images/{name}.jpg")
        write(tmp_path / f"labels/{name}.txt", "0 0.2 0.375 0.2 0.25")
    workspace = Workspace(tmp_path / start)
    sheet = workspace.read(key := next(iter(workspace.photos)))
    assert sheet.boxes[0].corners == (10, 20, 30, 40)
    sheet.boxes[0].label = "miner"
    workspace.write(key, sheet)
    for data in (tmp_path, tmp_path / "data.yaml"):
        read = [(*photo.boxes.labels, photo.split) for photo in detect.load_dataset(data).photos]
        assert sorted(read) == [("miner", "train"), ("rust", "train"), ("rust", "val")]


def test_written_pre_labels_stay_unreviewed_until_they_are_verified(folder, tmp_path):
    detect.predict(Spots((10, 20, 30, 40)), folder, tmp_path / "out", labels="voc")
    workspace = Workspace(folder, labels := tmp_path / "out/labels")
    key = next(iter(workspace.photos))

    def unreviewed_after(verified):
        workspace.write(key, workspace.read(key).model_copy(update={"verified": verified}))
        return len(detect.load_dataset(labels, strict=False).unreviewed)

    assert (unreviewed_after(True), unreviewed_after(False)) == (1, 2)
    ClassList(workspace).replace("lesion", "rust")
    assert unreviewed_after(False) == 2 and workspace.read(key).boxes[0].label == "rust"


def test_the_server_stops_cleanly_while_a_page_connects(folder, capfd):
    server = Annotator(folder, Spots())
    for _ in range(5):
        stopping = threading.Thread(target=server.stop, daemon=True)
        stopping.start()
        with ExitStack() as opened:
            connections = []
            with suppress(OSError):  # until it is refused
                while True:
                    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
                    connections.append(opened.enter_context(connection))
                    time.sleep(0.001)
            for connection in connections:
                with suppress(ConnectionResetError):
                    assert connection.recv(1) == b""
            stopping.join()
        server.start()
    server.stop()
    assert not capfd.readouterr().err
