"""Loading many VOC files beside supervision, and how `check` grows with the number of photos.

python tools/benchmark_data.py [--photos 50000] [--peer-python PYTHON_WITH_SUPERVISION]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import detect

BOXES_A_PHOTO = 8
PEER = """
import sys, time, supervision
started = time.perf_counter()
folders = sys.argv[1] + "/JPEGImages", sys.argv[1] + "/Annotations"
dataset = supervision.DetectionDataset.from_pascal_voc(*folders)
print(len(dataset), time.perf_counter() - started)
"""
SIZE = "<size><width>256</width><height>256</height><depth>3</depth></size>"
OBJECT = (
    "<object><name>{}</name><pose>Unspecified</pose>"
    "<truncated>0</truncated><difficult>0</difficult>"
    "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>\n"
)


def write_photos(folder: Path, numbers: range) -> None:
    """Distinct 256 px JPEGs, with labels as labelImg writes them."""
    rng = np.random.default_rng(numbers.start)
    for kind in ("JPEGImages", "Annotations"):
        (folder / kind).mkdir(exist_ok=True)
    for number in numbers:
        image = Image.fromarray(rng.integers(0, 256, (24, 24, 3), dtype=np.uint8))
        image.resize((256, 256), Image.Resampling.BILINEAR).save(
            folder / f"JPEGImages/{number}.jpg"
        )
        corners = rng.integers(1, 220, (BOXES_A_PHOTO, 2)).tolist()
        objects = "".join(
            OBJECT.format(f"disease {x % 5}", x, y, x + 14, y + 14) for x, y in corners
        )
        xml = f"<annotation><filename>{number}.jpg</filename>{SIZE}\n{objects}</annotation>"
        (folder / f"Annotations/{number}.xml").write_text(xml)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--photos", type=int, default=50_000)
    parser.add_argument("--peer-python", default=sys.executable)
    options = parser.parse_args()
    load_dataset, check = detect.load_dataset, detect.check  # imports aren't timed, on either side
    with tempfile.TemporaryDirectory() as name:
        for start, stop in ((0, options.photos // 10), (options.photos // 10, options.photos)):
            write_photos(Path(name), range(start, stop))
            started = time.perf_counter()
            check(name)
            print(f"check, {stop:,} photos: {time.perf_counter() - started:.1f} s")
        started = time.perf_counter()
        loaded = len(load_dataset(name))
        ours = time.perf_counter() - started
        answer = subprocess.run(
            [options.peer_python, "-c", PEER, name], check=True, stdout=subprocess.PIPE, text=True
        )
    count, seconds = map(float, answer.stdout.split())
    assert count == loaded
    print(
        f"load, {loaded:,} VOC files: ours {ours:.1f} s, "
        f"supervision {seconds:.1f} s, ratio {seconds / ours:.1f}"
    )


if __name__ == "__main__":
    main()
