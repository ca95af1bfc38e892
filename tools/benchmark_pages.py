"""The served API beside `predict`; the annotator and a trial's page on many photos; and video.

    python tools/benchmark_pages.py serve MODEL PHOTOS [--seconds 60]
    python tools/benchmark_pages.py annotate [--photos 10000]
    python tools/benchmark_pages.py trial MODEL PHOTOS [--count 5000]
    python tools/benchmark_pages.py video MODEL PHOTOS

PHOTOS is a folder that holds photos only. `annotate` and `trial` need Chromium and playwright.
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import psutil
from benchmark_data import OBJECT
from PIL import Image

import detect

CLIENTS = 16
# Milliseconds from a key to the painted frame that shows the next photo.
NEXT_PHOTO = """() => new Promise((done) => {
  const started = performance.now();
  const finish = () => done(performance.now() - started);
  const painted = () => requestAnimationFrame(() => setTimeout(finish));
  new MutationObserver(painted).observe(document.getElementById("name"), { childList: true });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "d", bubbles: true }));
})"""
# Milliseconds between frames, while each moves the pointer.
DRAG = """([x, y]) => new Promise((done) => {
  const times = [];
  requestAnimationFrame(function frame(time) {
    if (times.push(time) > 120) return done(times.slice(1).map((end, at) => end - times[at]));
    const place = { pointerId: 1, clientX: x + times.length, clientY: y };
    document.getElementById("stage").dispatchEvent(new PointerEvent("pointermove", place));
    requestAnimationFrame(frame);
  });
})"""


@contextmanager
def running(*arguments: object) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "detect", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip(), psutil.Process(server.pid)
        finally:
            server.kill()


def serve(options: argparse.Namespace, folder: Path) -> None:
    paths, model = sorted(options.photos.iterdir()), detect.load_model(options.model)
    for _ in range(2):  # the first pass warms up
        started = time.perf_counter()
        table = detect.predict(model, options.photos, folder, draw=False).table().dropna()
    direct = len(paths) / (time.perf_counter() - started)
    expected = {name: rows.iloc[:, 3:].values.tolist() for name, rows in table.groupby("filename")}
    bodies = itertools.cycle([(path.name, path.read_bytes()) for path in paths])

    with running("serve", options.model) as (link, server), ThreadPoolExecutor(CLIENTS) as pool:

        def client(until: float) -> list[bool]:
            connection, same = HTTPConnection(urlsplit(link).netloc), []
            while time.perf_counter() < until:
                name, body = next(bodies)
                connection.request("POST", "/api/predict", body)
                boxes = [row["box"] for row in json.load(connection.getresponse())["detections"]]
                same.append(boxes == expected.get(name, []))
            return same

        list(pool.map(client, [time.perf_counter() + 2] * CLIENTS))
        started, before = time.perf_counter(), server.memory_info().rss
        same = sum(pool.map(client, [started + options.seconds] * CLIENTS), [])
        rate, after = len(same) / (time.perf_counter() - started), server.memory_info().rss
    print(f"predict {direct:.0f} photos/s; {CLIENTS} clients {rate:.0f}, or {rate / direct:.0%}")
    print(
        f"{sum(same):,} of {len(same):,} answers had the same boxes; "
        f"memory {before / 1e6:.0f} to {after / 1e6:.0f} MB"
    )


def annotate(options: argparse.Namespace, folder: Path) -> None:
    from playwright.sync_api import sync_playwright

    rng = np.random.default_rng(0)
    smooth = np.asarray(
        Image.fromarray(rng.integers(20, 236, (30, 40, 3), dtype=np.uint8)).resize((4000, 3000))
    )
    Image.fromarray(smooth + rng.integers(0, 12, (3000, 4000, 1), dtype=np.uint8)).save(
        folder / ".photo.jpg", quality=92
    )
    for number in range(options.photos):
        os.link(folder / ".photo.jpg", folder / f"{number:05}.jpg")
        corners = [(1900, 1400), *rng.integers(0, 2800, (499 if number <= 10 else 7, 2)).tolist()]
        objects = "".join(OBJECT.format("spot", x, y, x + 150, y + 150) for x, y in corners)
        (folder / f"{number:05}.xml").write_text(f"<annotation>{objects}</annotation>")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        page, started = (
            browser.new_page(viewport={"width": 1440, "height": 900}),
            time.perf_counter(),
        )
        with running("annotate", folder, "--no-browser") as (link, _):
            page.goto(link)
            page.wait_for_selector("#name:not(:empty)")
            seconds = time.perf_counter() - started
            print(f"first of {options.photos:,} photos of 12 MP: {seconds:.2f} s")
            waits = []
            for _ in range(10):
                page.wait_for_timeout(1000)
                waits.append(page.evaluate(NEXT_PHOTO))
            print(
                f"next photo, after a second: median {statistics.median(waits):.0f} ms, "
                f"worst {max(waits):.0f} ms"
            )
            page.wait_for_timeout(1000)
            stage = page.locator("#stage").bounding_box()
            middle = stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2
            page.mouse.move(*middle)
            page.mouse.down()
            frame_time = statistics.mean(page.evaluate(DRAG, middle))
            print(f"dragging among 500 boxes: {1000 / frame_time:.0f} frames/s")


def trial(options: argparse.Namespace, folder: Path) -> None:
    from playwright.sync_api import sync_playwright

    (folder / "photos").mkdir()
    rows = ["filename,plot,treatment,dai"]
    for number, path in zip(range(options.count), itertools.cycle(options.photos.iterdir())):
        shutil.copy(path, folder / f"photos/{number}{path.suffix}")
        rows.append(f"{number}{path.suffix},{number % 40},T{number % 10},{7 * (number // 40 % 5)}")
    (folder / "plots.csv").write_text("\n".join(rows))
    report = detect.measure(
        options.model, folder / "photos", folder / "out", plots=folder / "plots.csv"
    ).page
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        page, started = browser.new_page(), time.perf_counter()
        page.goto(report.as_uri())
        page.evaluate("() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        seconds = time.perf_counter() - started
    megabytes = report.stat().st_size / 1e6
    print(f"the page of {options.count:,} photos: {megabytes:.1f} MB, open in {seconds:.2f} s")


def video(options: argparse.Namespace, folder: Path) -> None:
    writer = cv2.VideoWriter(
        str(folder / "clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 30, (1280, 720)
    )
    for path in sorted(options.photos.iterdir())[:20]:
        picture = cv2.resize(detect.read_photo(path)[0][..., ::-1], (1340, 750))
        for step in range(30):  # a slow pan
            writer.write(picture[step : step + 720, 2 * step : 2 * step + 1280])
    writer.release()
    model = detect.load_model(options.model)
    for draw in (True, False):
        started = time.perf_counter()
        frames = detect.predict(model, folder / "clip.mp4", folder / "out", draw=draw).photos
        rate = frames / (time.perf_counter() - started)
        print(f"720p, {frames} frames, {'drawn' if draw else 'CSV only'}: {rate:.0f} frames/s")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    verbs = parser.add_subparsers(required=True)
    for run in (serve, trial, video):
        verb = verbs.add_parser(run.__name__)
        verb.set_defaults(run=run)
        verb.add_argument("model")
        verb.add_argument("photos", type=Path)
    verbs.choices["serve"].add_argument("--seconds", type=float, default=60)
    verbs.choices["trial"].add_argument("--count", type=int, default=5000)
    verb = verbs.add_parser("annotate")
    verb.set_defaults(run=annotate)
    verb.add_argument("--photos", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.run(options, Path(folder))


if __name__ == "__main__":
    main()
