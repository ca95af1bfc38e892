"""Scoring detections from files beside pycocotools, and the time that intervals take.

python tools/benchmark_scoring.py [--photos 5000]
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import detect

CLASSES, BOXES, DETECTIONS = 5, 8, 100


def write_case(folder: Path, photos: int) -> None:
    """On each photo 8 lesions and 100 detections, of which a quarter lie near a lesion."""
    rng = np.random.default_rng(0)
    truth, found, rows = [], [], ["filename,class,score,xmin,ymin,xmax,ymax"]
    for image in range(1, photos + 1):
        boxes = np.hstack(
            [rng.uniform(10, 500, (DETECTIONS, 2)), rng.uniform(12, 110, (DETECTIONS, 2))]
        )
        labels = rng.integers(1, CLASSES + 1, DETECTIONS)
        for box, label in zip(boxes[:BOXES].round().tolist(), labels.tolist(), strict=False):
            known = {
                "image_id": image,
                "category_id": label,
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": 0,
            }
            truth.append({"id": len(truth) + 1, **known})
        near = rng.integers(BOXES, size=DETECTIONS // 4)
        boxes[: len(near)], labels[: len(near)] = (
            boxes[near] + rng.uniform(-6, 6, (len(near), 4)),
            labels[near],
        )
        scores = (
            rng.random(DETECTIONS) * np.where(np.arange(DETECTIONS) < len(near), 1, 0.7)
        ).round(5)
        for (x, y, w, h), label, score in zip(
            boxes.round(2).tolist(), labels.tolist(), scores.tolist(), strict=True
        ):
            found.append(
                {"image_id": image, "category_id": label, "bbox": [x, y, w, h], "score": score}
            )
            rows.append(f"{image}.jpg,disease {label},{score},{x},{y},{x + w:.2f},{y + h:.2f}")
    content = {
        "info": {},
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 640}
            for n in range(1, photos + 1)
        ],
        "categories": [{"id": n, "name": f"disease {n}"} for n in range(1, CLASSES + 1)],
        "annotations": truth,
    }
    (folder / "truth").mkdir(exist_ok=True)
    (folder / "truth/truth.json").write_text(json.dumps(content))
    (folder / "found.json").write_text(json.dumps(found))
    (folder / "found.csv").write_text("\n".join(rows))


def peer_ap(folder: Path) -> float:
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(folder / "truth/truth.json")
        scorer = COCOeval(truth, truth.loadRes(str(folder / "found.json")), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return scorer.stats[0]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--photos", type=int, default=5000)
    options = parser.parse_args()
    evaluate, compare = detect.evaluate, detect.compare  # imports aren't timed, on either side
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_case(folder, options.photos)
        ours = {}
        for file in ("found.json", "found.csv"):
            started = time.perf_counter()
            ours[file] = (
                evaluate(folder / "truth/truth.json", detections=folder / file).ap,
                time.perf_counter() - started,
            )
        started = time.perf_counter()
        ap, theirs = peer_ap(folder), time.perf_counter() - started
        print(f"pycocotools: AP {ap:.5f} in {theirs:.1f} s")
        for file, (ap, seconds) in ours.items():
            print(f"ours, {file}: AP {ap:.5f} in {seconds:.2f} s, ratio {theirs / seconds:.1f}")
        write_case(folder, 200)
        started = time.perf_counter()
        compare(folder / "truth/truth.json", [folder / "found.json"])
        print(f"scores with intervals, 200 photos: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    main()
