"""Simulated clicks on labelled photos, as the click network sees them."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

import detect
from detect.core import geometry
from detect.core.geometry import Floats
from detect.images import fit_within, size_of
from detect.inference.click_network import RINGS
from detect.inference.magnifier import Magnifier
from detect.inference.views import root_area
from tools.recipes import pixels as px

_SMALLEST_SPOT = 7  # pixels
_LARGEST_PHOTO = 500
_ZOOMS = 0.7, 1.8
_AIMS = 0.02, 0.15  # the spread of a user's clicks around a centre, as a share of the sides
_WORST_MISS = 0.4
_TRIES = 20


class Clickable(NamedTuple):
    magnifier: Magnifier
    lesions: detect.Boxes


class Click(NamedTuple):
    """A view, with its lesion's extents and the way to its centre in shares of them; or zeros."""

    view: px.Image
    extents: Floats
    shift: Floats


def clickable(rng: Generator, photo: detect.Photo) -> Clickable:
    """Half are shrunk, for spots of a few blurred pixels."""
    scale = px.log_uniform(rng, 0.45, 1) if rng.random() < 0.5 else 1
    pixels, size = detect.read_photo(photo.path, fit_within(scale * max(photo.size)))
    lesions = photo.boxes.without_classes(["leaf"]).rescaled(size, size_of(pixels))
    return Clickable(Magnifier(pixels), lesions[geometry.area(lesions.xyxy) >= _SMALLEST_SPOT])


def on_a_lesion(rng: Generator, photo: Clickable) -> Click:
    row = rng.integers(len(photo.lesions))
    outline = photo.lesions.outlines[row]
    has_shape = outline is not None and not outline.is_rectangle
    linear = _distortion(rng, photo, may_slant=has_shape)
    edge = np.concatenate(outline.rings) if has_shape else photo.lesions.xyxy[row].reshape(2, 2)
    edge = edge @ linear.T
    box = np.concatenate([edge.min(axis=0), edge.max(axis=0)])
    centre, extents = geometry.centres(box), geometry.extents(box).clip(2)
    if has_shape and rng.random() < 0.1:  # at any part of it
        shift = (centre - px.pick(rng, edge)) / extents * rng.uniform(0, 2 * _WORST_MISS)
    else:
        shift = rng.normal(0, rng.uniform(*_AIMS), 2).clip(-_WORST_MISS, _WORST_MISS)
    point = np.linalg.solve(linear, centre - shift * extents)
    return Click(_view(rng, photo, point, linear), extents, shift)


def beside_lesions(rng: Generator, photo: Clickable) -> Click:
    """Only for photos on which every lesion is labelled."""
    points = rng.triangular(0, 0.5, 1, (_TRIES, 2)) * photo.magnifier.size
    hits = geometry.holds(photo.lesions.xyxy, points[:, None]).sum(axis=1)
    view = _view(rng, photo, points[hits.argmin()], _distortion(rng, photo, may_slant=True))
    return Click(view, np.zeros(2), np.zeros(2))


def _distortion(rng: Generator, photo: Clickable, *, may_slant: bool) -> Floats:
    """From the photo's pixels to the network's. A bare box can only turn by right angles."""
    zoom = px.log_uniform(rng, *_ZOOMS) / max(1, root_area(photo.magnifier.size) / _LARGEST_PHOTO)
    stretch = np.exp(np.clip(rng.laplace(0, 0.3), -1.2, 1.2))  # some spots become streaks
    quarters = rng.uniform(0, 4) if may_slant and rng.random() < 0.6 else rng.integers(4)
    mirrored = np.diag([stretch, px.pick(rng, [-1, 1]) / stretch])
    return zoom * geometry.turning(quarters * np.pi / 2) @ mirrored


def _view(rng: Generator, photo: Clickable, point: Floats, linear: Floats) -> px.Image:
    """Mostly in other colours, so that the network goes by contrast and shape."""
    offsets = RINGS.reshape(-1, 2) @ np.linalg.inv(linear).T
    view = photo.magnifier.rings(point + offsets.reshape(RINGS.shape))
    if rng.random() < 0.2:
        return view
    gain, saturation, contrast = np.exp(rng.normal((0, -0.05, -0.1), (0.2, 0.25, 0.25)))
    mixing = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.05, (3, 3))
    matrix = np.eye(4)
    matrix[:3, :3] = gain * contrast * (rng.permutation(mixing) if rng.random() < 0.1 else mixing)
    matrix[:3, 3] = gain * (1 - contrast) * 0.43  # towards grey, and only on the photo
    return cv2.transform(view, matrix)
