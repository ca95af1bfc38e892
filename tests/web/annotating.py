"""The annotator's server in a thread, and its page driven in pixels of the photo."""

import json
import socket
import threading
import time

import detect
from detect.web.annotator import annotator_app
from detect.web.assistant import Assistant
from detect.web.class_list import ClassList
from detect.web.guard import Guard
from detect.web.server import AppServer
from detect.web.workspace import Workspace
from tests.support import call, content


class Spots:
    """A detector that finds the same spots on every photo, once its `gate` is open."""

    score_threshold = 0.5

    def __init__(self, *boxes, label="lesion"):
        self.found = detect.Detections(boxes, [label] * len(boxes), [0.9] * len(boxes))
        self.classes, self.gate, self.fault = (label,), threading.Event(), None
        self.gate.set()

    def detect(self, photos):
        self.gate.wait(30)
        if self.fault:
            raise detect.LesionError(self.fault)
        return [self.found for _ in photos]


class Annotator:
    """It keeps its port when it is started again. Without a `model`, it has its default one."""

    def __init__(self, folder, model=None, worker="tests.web.fake_training"):
        self.folder, self.model, self.worker, self.port = folder, model, worker, 0
        self.start()

    def start(self):
        workspace = Workspace(self.folder)
        self.assistant = Assistant(workspace, self.worker)
        self.assistant.load(self.model) if self.model else self.assistant.load_default()
        app = annotator_app(workspace, ClassList(workspace), self.assistant)
        listening = socket.create_server(("127.0.0.1", self.port))
        self.port = listening.getsockname()[1]
        self.link = f"http://127.0.0.1:{self.port}/"
        self._server = AppServer(Guard(app, "127.0.0.1", None))
        self._thread = threading.Thread(target=self._server.run, args=([listening],), daemon=True)
        self._thread.start()
        wait_until(lambda: self._server.started)

    def stop(self):
        self.assistant.close()
        self._server.should_exit = True
        self._thread.join()

    def restart(self):
        self.stop(), self.start()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def address(server, name="a.jpg"):
    photos = call(f"{server.link}api/project")[1]["photos"]
    return f"{server.link}api/photos/{next(key for key in photos if photos[key] == name)}"


def on_disk(folder, name="a.jpg"):
    """A photo's boxes as the dataset reader gives them; None if it is unlabelled."""
    try:
        dataset = detect.load_dataset(folder, strict=False)
    except detect.LesionError as error:
        assert "no labels found" in str(error)
        return None
    assert not dataset.faults
    return content(dataset).get(name)


class Editor:
    def __init__(self, page, folder):
        self.page, self.folder = page, folder
        self._wait_for_start()

    def _wait_for_start(self):
        self.page.wait_for_selector("#name:not(:empty)")
        self.page.wait_for_selector("#rows div:not([class=''])", state="attached")

    def reload(self):
        self.page.reload()
        self._wait_for_start()

    def at(self, x, y):
        view = json.loads(self.page.get_attribute("#stage", "data-view"))
        stage = self.page.locator("#stage").bounding_box()
        left, top = stage["x"] + view["x"], stage["y"] + view["y"]
        return left + x * view["scale"], top + y * view["scale"]

    def stroke(self, *points, button="left"):
        first, *others = [self.at(*point) for point in points]
        self.page.mouse.move(*first), self.page.mouse.down(button=button)
        for point in others:
            self.page.mouse.move(*point, steps=2)
        self.page.mouse.up(button=button)

    def drag(self, x1, y1, x2, y2, button="left"):
        self.stroke((x1, y1), (x2, y2), button=button)

    def click(self, x, y):
        self.page.mouse.click(*self.at(x, y))

    def hover(self, x, y):
        self.page.mouse.move(*self.at(x, y))

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def add_class(self, name):
        self.page.fill("#new-class", name), self.press("Enter")

    def go(self, key, name):
        self.press(key), self.sees("#name", name)

    def sees(self, selector, text):
        self.page.locator(selector).filter(has_text=text).first.wait_for()

    def classes(self):
        """Each class with its colour, in the order of the digit keys."""
        return self.page.eval_on_selector_all(
            "#classes button",
            "all => all.map(b => [b.children[1].textContent, b.firstChild.style.background])",
        )

    def listed(self):
        return self.page.locator("#rows div").all_text_contents()

    def settle(self):
        wait_until(lambda: self.page.text_content("#saved") in ("Saved", ""))

    def saved(self, name="a.jpg"):
        self.settle()
        return on_disk(self.folder, name)


def second_tab(editor):
    page = editor.page.context.new_page()
    page.goto(editor.server.link)
    return Editor(page, editor.folder)
