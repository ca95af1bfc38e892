"""The pack's photos, and the leaves, lesions and textures cut from them."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import cv2
import numpy as np

from tools.recipes import colour_rules
from tools.recipes.pack import Source
from tools.recipes.pixels import (
    Image,
    Mask,
    as_mask,
    blurred,
    fill,
    grown,
    mean_colour,
    solid,
    window_of,
)

# Photos whose lesions differ from the leaf in colour, which mildews and mites' damage don't.
_SPOTTED = re.compile(r"\d+a-|BBC|bacterial_blight_|leaf_spot|black_spot|healthy")
_RICE_STREAKS = re.compile(r"img_blb|blight")


@dataclass(frozen=True)
class Real:
    """A real photo.

    Attributes:
        leaves: each pixel's leaf, numbered from 1.
        lesions: all the lesions of `tidied`; None where they can't be told.
        tidied: with doubtful blemishes painted over.
        healthy: with lesions painted over too; None where too much would be.
    """

    dataset: str
    pixels: Image
    leaves: Mask
    lesions: Mask | None = None
    tidied: Image | None = None
    healthy: Image | None = None


@dataclass(frozen=True)
class Cutout:
    pixels: Image
    mask: Mask
    lesions: Mask | None = None


@dataclass
class Materials:
    """The dictionaries are by source set, so that each can get its share."""

    photos: dict[str, list[Real]] = field(default_factory=dict)
    leaves: dict[str, list[Cutout]] = field(default_factory=dict)
    healthy_leaves: dict[str, list[Cutout]] = field(default_factory=dict)
    spotted_leaves: dict[str, list[Cutout]] = field(default_factory=dict)
    lesions: dict[str, list[Cutout]] = field(default_factory=dict)
    necrosis: list[Image] = field(default_factory=list)  # brightness, of unit variance
    grounds: list[Image] = field(default_factory=list)  # soil, paper, hands, film
    foliage: list[Image] = field(default_factory=list)
    healthy_foliage: list[Image] = field(default_factory=list)


def materials_from(sources: list[Source]) -> Materials:
    materials = Materials()
    with ThreadPoolExecutor() as pool:
        for part in pool.map(_materials_of, sources):
            for name, found in vars(part).items():
                gathered = getattr(materials, name)
                if isinstance(found, list):
                    gathered.extend(found)
                    continue
                for dataset, items in found.items():
                    if items:
                        gathered.setdefault(dataset, []).extend(items)
    return materials


def real_photo(source: Source) -> Real:
    pixels = source.pixels()
    leaves = np.zeros(pixels.shape[:2], np.uint8)
    for number, ring in enumerate(source.leaves, 1):
        fill(leaves, ring, number)
    is_rice = source.dataset == "rice-lesions"
    if is_rice and (blade := colour_rules.blade_on_paper(pixels)) is not None:
        leaves = blade
    tissue = as_mask(leaves > 0)
    lesions, tidied, spots = None, pixels, None
    if source.name.startswith("healthy"):
        lesions = spots = np.zeros_like(leaves)
    elif source.dataset in ("coffee-lesions", "soy-rust"):
        lesions = np.zeros_like(leaves)
        for ring in source.lesions:
            fill(lesions, ring)
        spots = grown(lesions, 3)
    elif is_rice and not tissue.any():
        lesions = colour_rules.lesions_in_boxes(pixels, source.boxes)
    elif (is_rice or _SPOTTED.match(source.name)) and _is_green(pixels, tissue):
        clear, blemishes = colour_rules.discoloured(pixels, tissue)
        blemishes |= colour_rules.dark_specks(pixels, tissue) & (1 - grown(clear, 4))
        spots = grown(clear, 1) | blemishes
        is_distinct = cv2.connectedComponents(clear)[0] < 50 and clear.sum() < 0.12 * tissue.sum()
        if source.dataset == "rose-leaves":  # black spots are round; the rest is sunlight
            is_distinct &= clear.any() and _solidity(clear) > 0.8
        is_cotton = source.name.startswith("BBC")  # its spots are dark, not discoloured
        if is_distinct and not is_cotton and blemishes.sum() < 0.07 * tissue.sum():
            lesions, tidied = clear, colour_rules.healed(pixels, tissue, blemishes)
    healthy = None
    max_healed = 0.05 if source.dataset == "coffee-lesions" else 0.2  # large spots heal badly
    if spots is not None and spots.sum() < max_healed * tissue.sum():
        healthy = colour_rules.healed(pixels, tissue, spots)
    return Real(source.dataset, pixels, leaves, lesions, tidied, healthy)


def _is_green(pixels: Image, tissue: Mask) -> bool:
    return bool(tissue.any() and np.median(colour_rules.greenness(pixels)[tissue > 0]) > 0.035)


def _solidity(mask: Mask) -> float:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hulls = sum(cv2.contourArea(cv2.convexHull(contour)) for contour in contours)
    return sum(map(cv2.contourArea, contours)) / max(hulls, 1)


def _materials_of(source: Source) -> Materials:
    photo = real_photo(source)
    found = Materials(photos={photo.dataset: [photo]})
    whole = [(mask, window_of(mask, 2)) for mask in _whole_leaves(photo)]
    found.leaves[photo.dataset] = [Cutout(photo.pixels[at], mask[at]) for mask, at in whole]
    if photo.healthy is not None:
        found.healthy_leaves[photo.dataset] = [
            Cutout(photo.healthy[at], mask[at]) for mask, at in whole
        ]
    if photo.lesions is not None and photo.lesions.any():
        found.spotted_leaves[photo.dataset] = [
            Cutout(photo.tidied[at], mask[at], (photo.lesions & mask)[at]) for mask, at in whole
        ]
        found.lesions[photo.dataset] = _lesion_cutouts(photo)
    dead = as_mask(photo.leaves > 0) if source.name.startswith("Dry") else photo.lesions
    if dead is not None and (square := _largest_square(photo.pixels, dead, 28)) is not None:
        grey = cv2.cvtColor(square, cv2.COLOR_RGB2GRAY).astype(np.float32)
        found.necrosis.append((grey - grey.mean()) / (grey.std() + 1))
    _add_backgrounds(found, source, photo)
    return found


def _whole_leaves(photo: Real) -> list[Mask]:
    """The leaves that the frame hardly cuts, less the rim where the background shows through."""
    masks = []
    for number in range(1, photo.leaves.max() + 1):
        mask = as_mask(photo.leaves == number)
        at_frame = mask[[1, -2]].sum() + mask[:, [1, -2]].sum()
        limit = {"rice-lesions": 2, "rose-leaves": 1.1}.get(photo.dataset, 0.55)
        if mask.sum() > 5000 and at_frame < limit * mask.sum() ** 0.5:
            masks.append(solid(grown(mask, -2)))
    return masks


def _lesion_cutouts(photo: Real) -> list[Cutout]:
    """The largest lesions that leaf tissue surrounds, each with some of that tissue."""
    _, parts, stats, _ = cv2.connectedComponentsWithStats(photo.lesions)
    areas = stats[1:, cv2.CC_STAT_AREA]
    cutouts = []
    for row in np.argsort(-areas)[:5]:
        mask = as_mask(parts == row + 1)
        at = window_of(mask, 8)
        on_leaf = not photo.leaves.any() or photo.leaves[at][grown(mask[at], 5) > 0].all()
        at_frame = mask[[0, -1]].any() or mask[:, [0, -1]].any()
        if areas[row] >= 60 and on_leaf and not at_frame and _solidity(mask[at]) > 0.75:
            cutouts.append(Cutout(photo.tidied[at], solid(mask[at])))
    return cutouts


def _add_backgrounds(found: Materials, source: Source, photo: Real) -> None:
    if photo.dataset == "soy-rust" or (photo.dataset == "six-crops" and not photo.leaves.any()):
        return
    if source.name.startswith("blossom"):
        found.healthy_foliage.append(photo.pixels)
    outside = as_mask(grown(photo.leaves, 4) == 0)
    green = grown(as_mask(colour_rules.greenness(photo.pixels) > 0.03), -2)
    is_outlined = photo.leaves.any()
    has_dead_leaves = _RICE_STREAKS.match(source.name) and not is_outlined
    ground = _largest_square(photo.pixels, outside & (1 - green), 64)
    if ground is not None and cv2.absdiff(ground, blurred(ground, 5)).mean() > 1.5:
        _, mean_green, mean_blue = mean_colour(ground)
        if mean_blue > 0.6 * mean_green:  # else a yellow or dead leaf
            found.grounds.append(ground)
    square = _largest_square(photo.pixels, outside, 72) if is_outlined else None
    if square is not None and square.std() > 20 and colour_rules.greenness(square).mean() > 0.04:
        found.foliage.append(square)
    elif photo.dataset == "field-diseases" or has_dead_leaves:
        found.foliage.append(cv2.resize(photo.pixels, (96, 96), interpolation=cv2.INTER_AREA))


def _largest_square(pixels: Image, allowed: Mask, min_side: int) -> Image | None:
    room = cv2.distanceTransform(np.pad(allowed, 1), cv2.DIST_C, 3)[1:-1, 1:-1]
    _, reach, _, (x, y) = cv2.minMaxLoc(room)
    half = int(reach) - 1
    return pixels[y - half : y + half, x - half : x + half] if 2 * half >= min_side else None
