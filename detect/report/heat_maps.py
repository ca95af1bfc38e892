"""Pictures of what a network looks at."""

import math

import cv2
import numpy as np
from PIL import Image

from detect.core.detector import Pixels
from detect.core.geometry import Floats
from detect.images import size_of

_MOST_TILES = 64
_GAP = 2


def heated(pixels: Pixels, heat: Floats) -> Pixels:
    """`heat`, from 0 to 1 and of any size, laid over a greyed photo."""
    levels = np.rint(255 * cv2.resize(heat, size_of(pixels)).clip(0, 1)).astype(np.uint8)
    grey = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]
    return np.asarray(cv2.addWeighted(grey, 0.5, colours, 0.65, 0))


def stretched(values: Floats) -> Floats:
    return (values - values.min()) / max(np.ptp(values), 1e-12)


def tile_sheet(tiles: Floats, side: int) -> Image.Image:
    """Maps (N, h, w), or colour filters (N, 3, h, w), each stretched to full contrast."""
    tiles = tiles[:_MOST_TILES]
    columns = math.ceil(math.sqrt(len(tiles)))
    pitch = side + 2 * _GAP
    sheet = Image.new("RGB", (columns * pitch, math.ceil(len(tiles) / columns) * pitch), "white")
    for number, tile in enumerate(tiles):
        channels_last = np.moveaxis(tile, 0, 2) if tile.ndim == 3 else tile
        levels = np.rint(255 * stretched(channels_last)).astype(np.uint8)
        enlarged = Image.fromarray(levels).resize((side, side), Image.Resampling.BOX)
        row, column = divmod(number, columns)
        sheet.paste(enlarged, (column * pitch + _GAP, row * pitch + _GAP))
    return sheet
