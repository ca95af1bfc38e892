"""Draw the scale markers in annotations/: `python tools/make_marker.py`."""

from pathlib import Path

import cv2
from PIL import Image, ImageDraw, ImageFont

from detect.measuring.marker import DICTIONARY, SIDES_MM

PIXELS_PER_MM = 28  # a marker has seven cells, and each gets whole pixels
DPI = PIXELS_PER_MM * 25.4
PAGE_MM = 190, 250  # fits on A4 and on Letter
FOLDER = Path(__file__).parents[1] / "annotations"


def card(side_mm: int) -> Image.Image:
    """A marker with its white border, and its size in words."""
    side, border = side_mm * PIXELS_PER_MM, side_mm * PIXELS_PER_MM // 4
    dictionary = cv2.aruco.getPredefinedDictionary(DICTIONARY)
    image = Image.new("1", (side + 2 * border, side + 2 * border), 1)
    marker = cv2.aruco.generateImageMarker(dictionary, side_mm, side)
    image.paste(Image.fromarray(marker > 0), (border, border))
    ImageDraw.Draw(image).text(
        (image.width / 2, image.height - border / 5),
        f"The black square is {side_mm} mm wide",
        font=ImageFont.load_default(border / 4),
        anchor="ms",
    )
    return image


def main() -> None:
    small, middle, large = map(card, SIDES_MM)
    middle.save(FOLDER / "marker.png", dpi=(DPI, DPI), optimize=True)
    page = Image.new("1", (PAGE_MM[0] * PIXELS_PER_MM, PAGE_MM[1] * PIXELS_PER_MM), 1)
    ImageDraw.Draw(page).multiline_text(
        (10 * PIXELS_PER_MM, 10 * PIXELS_PER_MM),
        "Lesion Detect scale markers\n"
        "Print at 100% (actual size), and check a black square with a ruler.\n"
        "Cut one out along its line, and lay it flat beside the leaf.",
        font=ImageFont.load_default(5 * PIXELS_PER_MM),
        spacing=2 * PIXELS_PER_MM,
    )
    for image, corner_mm in ((middle, (10, 45)), (small, (90, 45)), (large, (10, 115))):
        ImageDraw.Draw(image).rectangle((0, 0, image.width - 1, image.height - 1), width=2)
        page.paste(image, (corner_mm[0] * PIXELS_PER_MM, corner_mm[1] * PIXELS_PER_MM))
    page.save(FOLDER / "marker.pdf", resolution=DPI, creationDate=None, modDate=None)


if __name__ == "__main__":
    main()
