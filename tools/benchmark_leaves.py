"""Severity at any framing: composites of coffee leaves, field photos, photos without a leaf, times.

    python tools/benchmark_leaves.py DATA CASES --scenery DIR --out DIR [--split val] [--only PART]

DATA holds the benchmark sets. `--scenery` holds photos that show no leaf and that `leaves` never
saw; they are the composites' backgrounds too. Tables and overlays stay in `--out`, to be looked at.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

import detect
from detect.measuring.agreement import agreement

OTHER_CROPS = (
    "tomato-lesions",
    "potato-lesions",
    "wild-lesions",
    "six-crops",
    "rice-lesions",
    "rose-leaves",
    "strawberry-leaves",
)
SHEET = (3000, 2250)


@dataclass(frozen=True)
class Cutout:
    """A leaf as RGBA, and what its mask says."""

    image: Image.Image
    lesions: int
    percent: float

    def posed(self, scale: float, angle: float) -> Image.Image:
        size = round(self.image.width * scale), round(self.image.height * scale)
        turned = self.image.resize(size).rotate(angle, Image.Resampling.BICUBIC, expand=True)
        return turned.crop(turned.getchannel("A").getbbox())


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.model = options, detect.load_model(options.model)
        self.coffee = options.data / "coffee-lesions"
        self.truth = pd.read_csv(self.coffee / "severity.csv").query("split == @options.split")
        self.scenery = sorted(options.scenery.iterdir())

    def cases(self) -> None:
        for name in ("scan", "ruler", "purple-leaf", "leaf-holes"):
            table = self.measure(name, self.options.cases / name).table()
            columns = ["leaves", "lesions", "percent_leaf_area", "leaf_area_px", "hole_area_px"]
            print(table.set_index("filename")[columns].to_string())

    def plain(self) -> None:
        table = self.measure("plain", self.photos("coffee-lesions")).table()
        report("Plain photos", table, self.truth)
        print(f"  flagged: {table['unfamiliar'].eq(True).mean():.0%}")

    def composites(self) -> None:
        """A leaf at a third to twice its size and at any angle, on a photo of something else."""
        rng, folder = np.random.default_rng(0), self.folder("composites")
        for name, cutout in zip(self.truth["filename"], self.cutouts(), strict=True):
            leaf = cutout.posed(np.exp(rng.uniform(np.log(1 / 3), np.log(2))), rng.uniform(0, 360))
            size = max(1280, leaf.width + 100), max(960, leaf.height + 100)
            photo = Image.open(rng.choice(self.scenery)).convert("RGB").resize(size)
            photo.paste(leaf, tuple(rng.integers(np.subtract(size, leaf.size))), leaf)
            photo.save(folder / name, quality=92)
        table = self.measure("composites", folder).table()
        report("Composites", table, self.truth)
        print(f"  one leaf: {table['leaves'].eq(1).mean():.0%}")

    def sheets(self) -> None:
        """Two to eight leaves, each touching another, beside a ruler."""
        rng, folder, cutouts = np.random.default_rng(0), self.folder("sheets"), list(self.cutouts())
        truth = []
        for number in range(self.options.sheets):
            chosen = [cutouts[row] for row in rng.permutation(len(cutouts))[: rng.integers(2, 9)]]
            photo, middles = touching_sheet(rng, chosen)
            photo.save(folder / (name := f"{number:02}.jpg"), quality=92)
            truth += [
                (name, cutout.lesions, cutout.percent, *middle)
                for cutout, middle in zip(chosen, middles, strict=False)
            ]
        expected = pd.DataFrame(
            truth, columns=["filename", "lesions", "percent_leaf_area", "x", "y"]
        )
        found = self.measure("sheets", folder).table("leaves")
        counts = found.value_counts("filename").sub(expected.value_counts("filename"), fill_value=0)
        pairs = expected.reset_index()[["index", "filename", "x", "y"]].merge(found)
        pairs["distance"] = np.hypot(
            (pairs.xmin + pairs.xmax) / 2 - pairs.x, (pairs.ymin + pairs.ymax) / 2 - pairs.y
        )
        nearest = pairs.sort_values("distance").drop_duplicates("index")
        report("Leaves on sheets", nearest, expected.reset_index(), key="index")
        print(f"  the right number of leaves: {counts.eq(0).mean():.0%} of {len(counts)} sheets")

    def field(self) -> None:
        table = self.measure("field", self.photos("wild-lesions")).table()
        print(f"wild-lesions with a percent: {share(table['percent_leaf_area'].notna())}")

    def no_leaf(self) -> None:
        table = self.measure("no-leaf", self.scenery).table()
        print(f"Photos without a leaf that get no figure: {share(table['lesions'].isna())}")

    def flag(self) -> None:
        flags = []
        for name in OTHER_CROPS:
            result = detect.measure(
                self.model, self.photos(name)[: self.options.others], draw=False
            )
            flags.append(result.table()["unfamiliar"].eq(True))
            print(f"Flagged in {name}: {share(flags[-1])}")
        print(f"Flagged in all other crops: {share(pd.concat(flags))}")

    def times(self) -> None:
        """Warm, with the tables, the overlay and the report."""
        large = self.folder("large") / "12mp.jpg"
        photo = Image.open(self.photos("coffee-lesions")[1]).resize((4000, 2000))
        padded = cv2.copyMakeBorder(np.asarray(photo), 500, 500, 0, 0, cv2.BORDER_REPLICATE)
        Image.fromarray(padded).save(large, quality=95)
        for name, source in (("12 MP photo", large), ("Scan", self.options.cases / "scan")):
            seconds = []
            for _ in range(6):
                started = time.perf_counter()
                self.measure("times", source)
                seconds.append(time.perf_counter() - started)
            print(f"{name}: {statistics.median(seconds[1:]):.2f} s; at first {seconds[0]:.2f} s")

    def measure(self, name: str, source: Path | list[Path]) -> detect.Measurements:
        return detect.measure(self.model, source, self.options.out / name)

    def folder(self, name: str) -> Path:
        (folder := self.options.out / "photos" / name).mkdir(parents=True, exist_ok=True)
        return folder

    def photos(self, name: str) -> list[Path]:
        dataset = detect.load_dataset(self.options.data / name)
        return [photo.path for photo in dataset.split(self.options.split).photos]

    def cutouts(self) -> Iterator[Cutout]:
        for row in self.truth.itertuples():
            image = Image.open(next(self.coffee.glob(f"images/**/{row.filename}"))).convert("RGB")
            mask = Image.open(next(self.coffee.glob(f"masks/**/{Path(row.filename).stem}.png")))
            image.putalpha(Image.fromarray((np.asarray(mask) > 0).astype(np.uint8) * 255))
            yield Cutout(image, row.lesions, row.percent_leaf_area)


def touching_sheet(
    rng: np.random.Generator, cutouts: list[Cutout]
) -> tuple[Image.Image, list[np.ndarray]]:
    """The sheet, and the middles of the leaves that found room on it."""
    sheet = Image.new("RGB", SHEET, tuple(rng.integers(225, 248) + rng.integers(-5, 6, 3)))
    ruler = np.full((130, 2000, 3), (200, 160, 100), np.uint8)
    ruler[:45, 20::40] = ruler[:45, 21::40] = 30
    sheet.paste(Image.fromarray(ruler), (400, SHEET[1] - 170))
    room, scale = np.subtract(SHEET, (0, 190)), rng.uniform(0.5, 0.9)
    taken, middles = np.zeros(SHEET[::-1], bool), []
    for cutout in cutouts:
        leaf = cutout.posed(scale, rng.uniform(0, 360))
        mask, limit = np.asarray(leaf.getchannel("A")) > 127, room - leaf.size
        # From the middle outwards, to the first place where it overlaps no other.
        steps = np.arange(0, 1500, 6)[:, None]
        for angle in rng.uniform(0, 2 * np.pi, 20):
            places = (limit / 2 + steps * (np.cos(angle), np.sin(angle))).astype(int)
            free = (
                (x, y)
                for x, y in places[((places >= 0) & (places <= limit)).all(axis=1)]
                if not (
                    taken[y : y + leaf.height : 3, x : x + leaf.width : 3] & mask[::3, ::3]
                ).any()
            )
            if place := next(free, None):
                break
        else:
            break
        x, y = place
        taken[y : y + leaf.height, x : x + leaf.width] |= mask
        sheet.paste(leaf, place, leaf)
        middles.append(np.add(place, np.divide(leaf.size, 2)))
    return sheet, middles


def report(title: str, found: pd.DataFrame, truth: pd.DataFrame, key: str = "filename") -> None:
    """A leaf that got no figure counts as 0."""
    both = truth.merge(found, how="left", on=key, suffixes=("_true", ""))
    print(f"{title}, {len(both)} leaves:")
    for column in ("percent_leaf_area", "lesions"):
        ours, theirs = (both[name].fillna(0).to_numpy() for name in (column, f"{column}_true"))
        result = agreement(column, "", ours, theirs)
        print(f"  {column}: concordance {result.concordance:.3f}, bias {result.bias:+.2f}")


def share(flags: pd.Series) -> str:
    return f"{flags.mean():.0%} of {len(flags)}"


def main() -> None:
    parts = ["cases", "plain", "composites", "sheets", "field", "no_leaf", "flag", "times"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--scenery", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="coffee-lesions")
    parser.add_argument("--split", default="test")
    parser.add_argument("--sheets", type=int, default=40)
    parser.add_argument("--others", type=int, default=40, help="photos of each other crop")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    benchmark = Benchmark(options := parser.parse_args())
    for part in options.only:
        getattr(benchmark, part)()


if __name__ == "__main__":
    main()
