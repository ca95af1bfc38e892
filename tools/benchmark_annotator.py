"""The annotator: one click a lesion, suggestions after a little training, and a user's effort.

    python tools/benchmark_annotator.py click DATA [--split test] [--off-centre 0.15]
    python tools/benchmark_annotator.py suggest DATA [--photos 5] [--minutes 1]
    python tools/benchmark_annotator.py effort DATA [--photos 50] [--train-after 5 20]

Each starts `lesion annotate` on unlabelled copies of DATA's photos, and makes the page's requests.
A box counts as right from an IoU of 0.5.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np

import detect
from detect.core import geometry
from detect.core.dataset import Photo

RIGHT_IOU = 0.5
DUPLICATE_IOU, SAME_BOX_IOU = 0.7, 0.85  # as in the page


class Page:
    """The requests of the annotator's page. Photos go by their place in `photos`."""

    def __init__(self, client: httpx.Client, photos: Sequence[Photo]) -> None:
        self.client, self.photos = client, photos
        self.keys = list(self.ask("project")["photos"])
        while self.model["loading"]:
            time.sleep(0.1)

    def ask(self, path: str, method: str = "GET", **options: Any) -> Any:
        return self.client.request(method, path, **options).raise_for_status().json()

    @property
    def model(self) -> dict[str, Any]:
        return self.ask("project")["model"]

    def open(self, number: int) -> detect.Detections:
        """The suggestions that the page shows, with the slider where it starts."""
        self.ask(f"photos/{self.keys[number]}/pick", "PUT")
        threshold, kept = self.model["threshold"], []
        for row in self.ask(f"photos/{self.keys[number]}/suggestions"):
            earlier = np.reshape([other["corners"] for other in kept], (-1, 4))
            overlap = geometry.iou(np.array(row["corners"]), earlier).max(initial=0)
            if row["score"] >= threshold and overlap <= DUPLICATE_IOU:
                kept.append(row)
        columns = ([row[key] for row in kept] for key in ("corners", "label", "score"))
        return detect.Detections(*columns)

    def pick(self, number: int, point: np.ndarray) -> dict[str, Any] | None:
        return self.ask(f"photos/{self.keys[number]}/pick", params={"x": point[0], "y": point[1]})

    def save_truth(self, number: int) -> None:
        truth, path = self.photos[number].boxes, f"photos/{self.keys[number]}/labels"
        rows = zip(truth.xyxy.tolist(), truth.labels, strict=True)
        boxes = [{"corners": corners, "label": label} for corners, label in rows]
        self.ask(path, "PUT", json=self.ask(path) | {"boxes": boxes, "healthy": not boxes})

    def train(self, minutes: float) -> None:
        self.ask("training", "POST", params={"minutes": minutes})
        while self.model["training"]:
            time.sleep(2)
        if self.model["failed"]:
            print(self.model["message"])


@contextmanager
def annotating(photos: Sequence[Photo], model: str | None) -> Iterator[Page]:
    with tempfile.TemporaryDirectory() as home:
        (folder := Path(home, "plot")).mkdir()
        for number, photo in enumerate(photos):
            shutil.copy(photo.path, folder / f"{number:05}{photo.path.suffix}")
        command = [sys.executable, "-m", "detect", "annotate", folder, "--no-browser", "--port=0"]
        if model:
            command += ["--model", Path(model).absolute() if Path(model).exists() else model]
        with subprocess.Popen(command, cwd=home, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = f"{server.stdout.readline().strip()}api/"
                with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                    yield Page(client, photos)
            finally:
                server.terminate()


def matches(found: np.ndarray, truth: np.ndarray) -> dict[int, int]:
    """For each found box that is right, best first, the row of its true box."""
    pairs: dict[int, int] = {}
    for row, box in enumerate(found):
        overlaps = geometry.iou(box, truth)
        overlaps[list(pairs.values())] = 0
        if overlaps.max(initial=0) >= RIGHT_IOU:
            pairs[row] = int(overlaps.argmax())
    return pairs


def is_right(found: np.ndarray | None, truth: np.ndarray) -> bool:
    return found is not None and bool(geometry.iou(found, truth) >= RIGHT_IOU)


def clicked(
    point: np.ndarray, shown: detect.Detections, picked: dict[str, Any] | None
) -> np.ndarray | None:
    """The box that the page adds: a suggestion that the click hits, or else the server's pick."""
    box = np.array(picked["corners"]) if picked else None
    around = shown[geometry.holds(shown.xyxy, point)]
    if not around:
        return box
    suggestion = around.xyxy[geometry.area(around.xyxy).argmin()]
    offsets = np.abs(point - geometry.centres(suggestion)) / geometry.extents(suggestion)
    if offsets.max() <= 0.1 or not picked or picked["organ"]:
        return suggestion
    return suggestion if geometry.iou(box, suggestion) > SAME_BOX_IOU else box


def shuffled(dataset: detect.Dataset, split: str, seed: int) -> list[Photo]:
    photos = list(dataset.split(split).photos)
    random.Random(seed).shuffle(photos)
    return photos


def click(options: argparse.Namespace, dataset: detect.Dataset) -> None:
    photos, rng = dataset.split(options.split).photos, np.random.default_rng(options.seed)
    right, waits, opening = [], [], []
    with annotating(photos, options.model) as page:
        for number, photo in enumerate(photos):
            started = time.perf_counter()
            shown = page.open(number)
            opening.append(time.perf_counter() - started)
            for box in photo.boxes.without_classes(dataset.organs).xyxy:
                miss = rng.uniform(-1, 1, 2) * options.off_centre * geometry.extents(box)
                point = geometry.centres(box) + miss
                started = time.perf_counter()
                picked = page.pick(number, point)
                waits.append(1000 * (time.perf_counter() - started))
                screens = shown, detect.Detections()
                right.append([is_right(clicked(point, screen, picked), box) for screen in screens])
    share, share_alone = np.mean(right, axis=0)
    print(
        f"{len(right):,} lesions on {len(photos)} photos; a right box from one click: {share:.1%}"
    )
    print(f"with no suggestion on the screen: {share_alone:.1%}")
    median, high, worst = np.percentile(waits, [50, 95, 100])
    print(f"a click: median {median:.0f} ms, 95% under {high:.0f} ms, worst {worst:.0f} ms")
    print(f"opening a photo: median {1000 * np.median(opening):.0f} ms")


def suggest(options: argparse.Namespace, dataset: detect.Dataset) -> None:
    labelled = [photo for photo in shuffled(dataset, "train", options.seed) if photo.boxes]
    photos = [*labelled[: options.photos], *dataset.split(options.split).photos]

    def report(when: str) -> None:
        tally: Counter[str] = Counter()
        for number in range(options.photos, len(photos)):
            shown, truth = page.open(number), photos[number].boxes
            pairs = matches(shown.xyxy, truth.xyxy)
            named = sum(shown.labels[row] == truth.labels[true] for row, true in pairs.items())
            tally.update(shown=len(shown), true=len(truth), right=len(pairs), named=named)
        right = tally["right"]
        print(
            f"{when}: precision {right / max(tally['shown'], 1):.2f}, "
            f"recall {right / tally['true']:.2f}; {tally['named']} of {right} in the true class"
        )

    with annotating(photos, options.model) as page:
        report("before training")
        for number in range(options.photos):
            page.save_truth(number)
        page.train(options.minutes)
        report(f"after {options.photos} photos and {options.minutes:g} min")


def effort_on(page: Page, number: int, active: str) -> tuple[Counter[str], str]:
    """The actions that reach a photo's true boxes, and the class that is active after them.

    The user sees which suggestions are right, and takes the shorter way to keep just those. They
    draw every other lesion, since a click counts no less than a drag.
    """
    truth, shown = page.photos[number].boxes, page.open(number)
    actions: Counter[str] = Counter()
    if not truth:
        return Counter(keys=1), active  # H
    pairs = matches(shown.xyxy, truth.xyxy)
    wrong = len(shown) - len(pairs)
    if wrong + 1 < len(pairs):
        actions.update(keys=wrong + 1)  # Del over each wrong one, then Enter
    else:
        actions.update(clicks=len(pairs))
    if page.model["tells_classes"]:
        labels = {true: shown.labels[row] for row, true in pairs.items()}
    else:  # its suggestions take the active class
        usual = Counter(truth.labels).most_common(1)[0][0]
        actions.update(keys=int(usual != active))
        labels = dict.fromkeys(pairs.values(), active := usual)
    misnamed = sum(truth.labels[row] != label for row, label in labels.items())
    if misnamed and len(set(truth.labels)) == 1:
        actions.update(keys=1 + (truth.labels[0] != active))  # its digit, and G
        labels = dict.fromkeys(labels, active := truth.labels[0])
    for row in np.argsort(truth.labels, kind="stable"):
        label = truth.labels[row]
        if row not in labels:
            actions.update(drags=1, keys=int(label != active))
            active = label
        elif labels[row] != label:
            actions.update(clicks=1, keys=1)
            active = label
    return actions, active


def effort(options: argparse.Namespace, dataset: detect.Dataset) -> None:
    photos = shuffled(dataset, options.split, options.seed)[: options.photos]
    actions: Counter[str] = Counter()
    active = drawing_active = dataset.classes[0]
    drawing = 0
    with annotating(photos, options.model) as page:
        for number, photo in enumerate(photos):
            if number in options.train_after:
                page.train(options.minutes)
                actions.update(clicks=1)
            spent, active = effort_on(page, number, active)
            actions += spent
            page.save_truth(number)
            for label in sorted(photo.boxes.labels):
                drawing += 1 + (label != drawing_active)
                drawing_active = label
            drawing += not photo.boxes
    kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(actions.items()))
    lesions, total = sum(len(photo.boxes) for photo in photos), actions.total()
    print(f"{len(photos)} photos, {lesions} lesions: {kinds}; drawing every box takes {drawing}")
    print(f"share: {total / drawing:.2f}")
    print(f"with a key to turn each page: {(total + len(photos)) / (drawing + len(photos)):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    verbs = parser.add_subparsers(required=True)
    for run in (click, suggest, effort):
        verb = verbs.add_parser(run.__name__)
        verb.set_defaults(run=run)
        verb.add_argument("data", type=Path)
        verb.add_argument("--split", default="test")
        verb.add_argument("--model", help="by default the shipped lesions")
        verb.add_argument("--seed", type=int, default=0)
        if run is click:
            verb.add_argument("--off-centre", type=float, default=0, help="a share of the side")
        else:
            verb.add_argument("--photos", type=int, default=5 if run is suggest else 50)
            verb.add_argument("--minutes", type=float, default=1)
        if run is effort:
            verb.add_argument("--train-after", type=int, nargs="*", default=[5, 20])
    options = parser.parse_args()
    options.run(options, detect.load_dataset(options.data))


if __name__ == "__main__":
    main()
