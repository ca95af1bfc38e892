"""What a model keeps of its training photos: how large their leaves were, and how they looked."""

from typing import Any, NamedTuple

import numpy as np

from detect.core.classes import class_key
from detect.core.dataset import Dataset, Photo
from detect.core.geometry import Floats
from detect.core.parallel import ordered_map
from detect.images import UnreadablePhotoError
from detect.inference.leaf_search import leaf_rows, leaf_sizes
from detect.inference.loading import leaf_finder
from detect.inference.views import Views, root_area
from detect.measuring import appearance
from detect.measuring.plain_background import Colour, backdrop_of

_FIRST_SIDE = 384
_SHARE_WITH_LEAVES = 0.6  # of photos; and as large a share of lesions must lie on them
_NEARLY_ALL, _SHARE_PLAIN = 0.97, 0.8
_LEEWAY = 1.1


class _Seen(NamedTuple):
    leaf_sizes: Floats  # as shares of the root of the photo's area
    lesions: int
    lesions_on_leaves: int
    leaf_features: Floats | None
    photo_features: Floats
    backdrop: Colour | None


def describe_training_photos(dataset: Dataset, input_size: int, most: int = 64) -> dict[str, Any]:
    """The fields of `ModelInfo` on leaves and appearance, from up to `most` of the photos."""
    rows = np.unique(np.linspace(0, len(dataset) - 1, min(most, len(dataset))).round().astype(int))
    looked_at = ordered_map(lambda row: _look(dataset.photos[row], dataset.organs), rows)
    seen = [photo for photo in looked_at if photo]
    if not seen:
        return {}
    leafy = [photo.leaf_features for photo in seen if photo.leaf_features is not None]
    lesions = sum(photo.lesions for photo in seen)
    on_leaves = sum(photo.lesions_on_leaves for photo in seen) / lesions if lesions else 1
    has_other_organs = dataset.organs and "leaf" not in map(class_key, dataset.organs)
    if has_other_organs or min(len(leafy) / len(seen), on_leaves) < _SHARE_WITH_LEAVES:
        return {
            "leaf_size": None,
            "leaf_size_range": None,
            "only_on_leaves": False,
            "backdrop": None,
            "appearance": appearance.summarised([photo.photo_features for photo in seen]),
        }
    sizes = [photo.leaf_sizes * input_size for photo in seen if len(photo.leaf_sizes)]
    smallest, largest = np.quantile(np.concatenate(sizes), (0.02, 0.98)).tolist()
    typical = float(np.median([leaves.max() for leaves in sizes]))
    only_on_leaves = min(len(leafy) / len(seen), on_leaves) >= _NEARLY_ALL
    return {
        "leaf_size": round(typical, 1),
        "leaf_size_range": (
            round(min(smallest, typical / _LEEWAY) / _LEEWAY, 1),
            round(max(largest, typical * _LEEWAY) * _LEEWAY, 1),
        ),
        "only_on_leaves": only_on_leaves,
        "backdrop": _common_backdrop(seen) if only_on_leaves else None,
        "appearance": appearance.summarised(leafy),
    }


def _common_backdrop(seen: list[_Seen]) -> Colour | None:
    colours = np.array([photo.backdrop for photo in seen if photo.backdrop])
    if len(colours) < _SHARE_PLAIN * len(seen):
        return None
    red, green, blue = np.median(colours, axis=0).astype(int).tolist()
    return red, green, blue


def _look(photo: Photo, organs: tuple[str, ...]) -> _Seen | None:
    try:
        views = Views.open(photo.path, _FIRST_SIDE)
        leaves = leaf_finder().find(views)
        sizes = leaf_sizes(leaves)
        pixels = views.copy(appearance.LEAF_SIDE / sizes.max() if len(leaves) else 0)
    except UnreadablePhotoError:
        return None
    lesions = photo.boxes[~photo.boxes.crowd].without_classes(organs)
    largest = leaves.outlines[sizes.argmax()] if len(leaves) else None
    return _Seen(
        leaf_sizes=sizes / root_area(views.size),
        lesions=len(lesions),
        lesions_on_leaves=int((leaf_rows(lesions.xyxy, leaves) >= 0).sum()),
        leaf_features=largest and appearance.features(pixels, views.size, largest),
        photo_features=appearance.features(pixels, views.size, None),
        backdrop=backdrop_of(pixels, views.size, leaves.outlines.tolist()),
    )
