"""Colour augmentation."""

import os
from typing import Any

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # it would ask PyPI for a newer version at import
import albumentations  # noqa: E402


def colour_augmentation() -> Any:
    white_balance = albumentations.MultiplicativeNoise((0.8, 1.2), per_channel=True, p=0.3)
    return albumentations.Compose(
        [
            albumentations.RandomBrightnessContrast(0.12, 0.3, p=0.7),
            white_balance,
            albumentations.HueSaturationValue(4, 25, 0, p=0.3),
            albumentations.GaussianBlur(sigma_limit=(0.4, 2.2), p=0.08),
            albumentations.GaussNoise((0.01, 0.08), p=0.06),
        ]
    )
