"""Pack the openly licensed sets into one small file, which the other recipes read.

python -m tools.recipes.pack DATA PACK
"""

import argparse
import io
import pickle
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import detect
from detect.core.detector import Pixels
from detect.data.duplicates import copies, perceptual_hashes
from detect.images import fit_within, read_mask

# The longer side at which each set's photos are kept.
_SIDES = {
    "coffee-lesions": 768,
    "six-crops": 416,
    "rice-lesions": 352,
    "soy-rust": 256,
    "strawberry-leaves": 352,
    "rose-leaves": 320,
    "field-diseases": 320,
}
_SCORED = ("coffee-lesions", "rose-leaves", "strawberry-leaves")
# Beans, flowers and greenhouses. The set's PlantVillage photos would leak into the benchmarks.
_FIELD_PHOTOS = re.compile(r"1619\d{9}_|blossom_blight|gray_mold\d*[0-2]_")
_FILE = "sources.pickle"


@dataclass(frozen=True)
class Source:
    """A photo with its publisher's labels. Each leaf and lesion is one ring of points.

    Only rice has `boxes`: those of the other sets are too loose or incomplete to use.
    """

    dataset: str
    name: str
    split: str
    webp: bytes
    leaves: list[np.ndarray]
    lesions: list[np.ndarray]
    boxes: np.ndarray

    def pixels(self) -> Pixels:
        return np.array(Image.open(io.BytesIO(self.webp)).convert("RGB"))


def read_pack(folder: Path) -> list[Source]:
    return [Source(**fields) for fields in pickle.loads((folder / _FILE).read_bytes())]


def write_pack(data: Path, folder: Path) -> None:
    with ThreadPoolExecutor() as pool:
        sources = list(pool.map(lambda pair: _packed(data, *pair), chosen_photos(data)))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _FILE).write_bytes(pickle.dumps([asdict(source) for source in sources]))


def chosen_photos(data: Path) -> Iterator[tuple[str, detect.Photo]]:
    """Val photos of the scored sets, and the train photos that copy no val or test photo."""
    datasets = {name: detect.load_dataset(data / name) for name in _SIDES}
    scored = [photo for name in _SCORED for photo in datasets[name].photos]
    held_out = datasets[_SCORED[0]].with_photos(p for p in scored if p.split != "train")
    _, held_out_hashes = perceptual_hashes(held_out)
    for name, dataset in datasets.items():
        photos = [photo for photo in dataset.photos if photo.split == "train"]
        if name == "field-diseases":
            photos = [photo for photo in photos if _FIELD_PHOTOS.match(photo.path.name)][::2]
        train, hashes = perceptual_hashes(dataset.with_photos(photos))
        leaked = set(copies(hashes, held_out_hashes)[0].tolist())
        print(f"{name}: {len(train) - len(leaked)} train photos; {len(leaked)} copies dropped")
        yield from ((name, photo) for row, photo in enumerate(train.photos) if row not in leaked)
        if name in _SCORED:
            yield from ((name, photo) for photo in dataset.split("val").photos)


def _packed(data: Path, dataset: str, photo: detect.Photo) -> Source:
    pixels, size = detect.read_photo(photo.path, fit_within(_SIDES[dataset]))
    scale = pixels.shape[1] / size[0]
    mask_path = data / dataset / "masks" / f"{photo.path.stem}.png"
    if mask_path.exists():
        mask = read_mask(mask_path)
        has_leaf = dataset == "coffee-lesions"
        leaves = sorted(_rings(mask > 0), key=cv2.contourArea)[-1:] if has_leaf else []
        lesions = _rings(mask > int(has_leaf))
    else:
        outlines = photo.boxes.of_classes(["leaf"]).outlines
        leaves = [outline.polygon() for outline in outlines if outline and not outline.is_rectangle]
        lesions = []
    boxes = photo.boxes.xyxy if dataset == "rice-lesions" else np.empty((0, 4))
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "WEBP", quality=58, method=4)
    return Source(
        dataset=dataset,
        name=photo.path.stem,
        split=str(photo.split),
        webp=encoded.getvalue(),
        leaves=[_simplified(ring * scale) for ring in leaves],
        lesions=[(ring * scale).astype(np.float32) for ring in lesions],
        boxes=(boxes * scale).astype(np.float32),
    )


def _simplified(ring: np.ndarray) -> np.ndarray:
    points = ring.astype(np.float32)
    return cv2.approxPolyDP(points, 0.25, True)[:, 0] if len(points) > 20 else points


def _rings(mask: np.ndarray) -> list[np.ndarray]:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rings = [cv2.approxPolyDP(contour, 0.6, True)[:, 0] for contour in contours]
    return [ring.astype(np.float32) + 0.5 for ring in rings if len(ring) >= 3]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("pack", type=Path, help="the folder to write")
    arguments = parser.parse_args()
    write_pack(arguments.data, arguments.pack)
