"""Leaves of shapes that the sources lack: lobed, toothed, puckered and grass-like ones."""

import cv2
import numpy as np
from numpy.random import Generator

from tools.recipes import pixels as px
from tools.recipes.materials import Cutout

GREENS = [
    (70, 115, 55),
    (100, 140, 70),
    (65, 100, 75),
    (130, 160, 85),
    (120, 150, 115),
    (45, 80, 40),
]
_SIDE = 384


def broad_leaf(rng: Generator, texture: Cutout) -> Cutout:
    """A leaf with net veins, which borrows the fine detail of a real one."""
    is_palmate = rng.random() < 0.25
    ring, veins = _palmate(rng) if is_palmate else _pinnate(rng)
    shape = (_SIDE, _SIDE)
    blade = np.zeros(shape, np.uint8)
    px.fill(blade, ring * _SIDE)
    lines = np.zeros(shape, np.uint8)
    for vein, width in veins:
        points = np.rint(vein * _SIDE).astype(np.int32)
        cv2.polylines(lines, [points], False, min(110 + 50 * width, 255), width, cv2.LINE_AA)
    ribs = lines / np.float32(255)
    net = np.exp(-np.abs(px.noise(rng, shape, rng.uniform(14, 40))) * 7)
    height = -px.blurred(ribs, 4) * 5 - px.blurred(ribs, 1.5) - px.blurred(net, 2) * rng.random()
    slope = cv2.Sobel(height, cv2.CV_32F, *px.pick(rng, [(0, 1), (1, 0)]))
    shading = (
        slope / slope.std() * rng.uniform(0.02, 0.17)
        + px.relief(rng, shape, rng.uniform(15, 90)) * rng.uniform(0, 0.1)
        + px.noise(rng, shape, 160) * rng.uniform(0.03, 0.14)
        + px.grain(rng, shape) * px.log_uniform(rng, 0.02, 0.2)
    )
    green = px.varied(rng, px.pick(rng, GREENS))
    pixels = px.flat(shape, green)
    if rng.random() < 0.6:
        rows, columns = texture.mask.shape
        middle = texture.pixels[rows // 4 : -rows // 4, columns // 4 : -columns // 4]
        if texture.mask[rows // 4 : -rows // 4, columns // 4 : -columns // 4].all():
            pixels = px.tinted(cv2.resize(middle, shape), green / px.mean_colour(middle))
    vein_colour = green * px.pick(rng, [(1.5, 1.35, 1.2), (1.3, 1.25, 1.2), (0.65, 0.7, 0.6)])
    veined = np.maximum(ribs, net * rng.uniform(0, 0.5)) * rng.uniform(0.3, 1)
    pixels = px.lit(px.blend(pixels, px.flat(shape, vein_colour), veined), np.exp(shading))
    return _bent(rng, pixels, blade, sway=rng.uniform(-25, 25))


def grass_leaf(rng: Generator) -> Cutout:
    """A blade along the x axis, with parallel veins."""
    length, width = 640, int(px.log_uniform(rng, 24, 190))
    shape = (width + 120, length)
    along = np.linspace(0, 1, 60)
    half = width / 2 * (1 - along ** rng.uniform(2, 7)) * np.minimum(0.6 + 2 * along, 1) + 0.5
    edges = [np.column_stack([along * (length - 8) + 4, shape[0] / 2 + s * half]) for s in (1, -1)]
    blade = np.zeros(shape, np.uint8)
    px.fill(blade, np.concatenate([edges[0], edges[1][::-1]]))
    across = np.arange(shape[0], dtype=np.float32)[:, None] - shape[0] / 2
    shading = (
        px.noise(rng, shape, rng.uniform(2, 6), 80) * rng.uniform(0.03, 0.12)
        + px.noise(rng, shape, 70, 3) * rng.uniform(0.04, 0.15)
        + np.sign(across) * rng.uniform(-0.15, 0.15)
    )
    green = px.varied(rng, px.pick(rng, GREENS))
    midrib = np.exp(-np.square(across / (1 + width * rng.uniform(0.01, 0.04)))) * rng.random()
    pale = px.flat(shape, green * 0.6 + (100, 100, 65))
    pixels = px.blend(px.flat(shape, green), pale, np.tile(midrib, (1, length)))
    return _bent(rng, px.lit(pixels, np.exp(shading)), blade, sway=rng.uniform(-55, 55))


def _pinnate(rng: Generator) -> tuple[np.ndarray, list[tuple[np.ndarray, int]]]:
    along = np.linspace(0, 1, 240)
    width, lobing = rng.uniform(0.16, 0.4), px.pick(rng, [0, 0, 0.15, 0.3, 0.55])
    profile = np.sin(np.pi * along ** rng.uniform(0.55, 1.1)).clip(0) ** rng.uniform(0.55, 1.1)
    lobes, toothing = rng.uniform(2.5, 7), px.pick(rng, [0, 0.04, 0.1])
    edges, veins = [], [(np.array([(0.03, 0.5), (0.9, 0.5)]), int(rng.integers(2, 6)))]
    spacing = rng.uniform(0.07, 0.15)
    for side in (1, -1):
        lobe = (along * lobes + rng.random() + 0.15 * np.sin(along * rng.uniform(5, 15))) % 1
        notch = np.interp(lobe, [0, 0.5, 0.8, 1], [1, 0.25, 0, 1])
        tooth = along * rng.uniform(12, 30) % 1
        half = width * rng.uniform(0.85, 1.1) * profile * (1 - lobing * notch - toothing * tooth)
        x = 0.1 + 0.82 * along + half * lobing * 0.7 * (1 - along)
        edges.append(np.column_stack([x, 0.5 + side * half]))
        reach = np.linspace(0, 1, 8)
        for start in np.arange(0.1 + rng.uniform(0, 0.04), 0.85, spacing):
            vein = np.column_stack([start + 0.3 * reach**1.4, 0.5 + side * width * reach])
            veins.append((vein + rng.normal(0, 0.003, vein.shape), int(rng.integers(1, 3))))
    end = px.pick(rng, [0.1, 0.06, 0.02])
    stalk = np.array([(0.1, 0.491), (end, 0.491), (end, 0.509), (0.1, 0.509)])
    return np.concatenate([edges[0], edges[1][::-1], stalk]), veins


def _palmate(rng: Generator) -> tuple[np.ndarray, list[tuple[np.ndarray, int]]]:
    angles = np.linspace(-np.pi, np.pi, 400)
    lobes, depth = px.pick(rng, [4, 6, 6, 8]), rng.uniform(0.1, 0.55)
    radius = (0.36 + 0.13 * np.cos(angles)) * (1 - depth * np.abs(np.sin(angles * lobes / 2)))
    radius *= np.minimum((np.pi - np.abs(angles)) * 2.5 + 0.1, 1)
    radius *= 1 - rng.uniform(0, 0.1) * (np.abs(angles) * rng.uniform(4, 9) % 1)
    centre = np.array([0.44, 0.5])
    veins = []
    for angle in np.arange(1 - lobes // 2, lobes // 2) * 2 * np.pi / lobes:
        veins.append((np.array([centre, centre + px.turning(angle)[:, 0] / 2]), 3))
        for distance in (0.1, 0.18, 0.26, 0.34):
            fork = centre + px.turning(angle)[:, 0] * distance
            tips = [fork + px.turning(angle + turn)[:, 0] * distance * 0.6 for turn in (-0.7, 0.7)]
            veins.append((np.array([tips[0], fork, tips[1]]), 1))
    return centre + radius[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), veins


def _bent(rng: Generator, pixels: px.Image, blade: px.Mask, sway: float) -> Cutout:
    y, x = np.indices(blade.shape, np.float32)
    y += np.float32(sway) * (2 * np.square(2 * x / blade.shape[1] - 1) - 1) * np.float32(0.8)
    ripple = rng.uniform(1, 5) * blade.mean() ** 0.5 * 1.5
    x += px.blurred(px.noise(rng, blade.shape, 90), 6) * ripple
    y += px.blurred(px.noise(rng, blade.shape, 90), 6) * ripple
    mask = px.solid(cv2.remap(blade, x, y, cv2.INTER_NEAREST))
    pixels = cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    at = px.window_of(mask, 2)
    return Cutout(pixels[at], mask[at])
