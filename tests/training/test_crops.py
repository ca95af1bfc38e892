import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from detect import Boxes, ModelInfo, Outline, load_config, load_dataset
from detect.batches.crops import MASK_SIDE
from detect.batches.plan import BoxStatistics
from detect.tasks import task_of
from detect.training.loader import load_batches
from tests.support import dataset_of, voc


def crops_of(data):
    info = ModelInfo(classes=data.classes, config=load_config("lite"), input_size=256)
    task = task_of(info)
    return task.batches(data, info.model_copy(update=task.fit_to(data, info.config)), on_gpu=False)


def redness(pixels):
    return pixels[..., 0].astype(int) > pixels[..., 1].astype(int) + 40


@pytest.mark.parametrize(
    ("size", "lesion", "input_size", "crop_size"),
    [
        ((256, 256), 10, 256, 192),
        ((4000, 3000), 900, 256, 192),
        ((4000, 3000), 20, 1732, 192),
        ((2048, 256), 20, 362, 128),
    ],
)
def test_lesions_and_not_organs_set_the_input_and_the_crop(size, lesion, input_size, crop_size):
    boxes = Boxes([[0, 0, lesion, lesion], [0, 0, *size]], ["a", "leaf"])
    statistics = BoxStatistics(dataset_of(boxes, size=size))
    assert (statistics.input_size(), statistics.crop_size(input_size)) == (input_size, crop_size)
    assert statistics.organ_crop_size(input_size) > crop_size


def test_anchors_take_the_shapes_of_the_boxes():
    boxes = Boxes([[0, 0, 12, 12]] * 30 + [[0, 0, 90, 30]] * 10, ["a"] * 40)
    anchors = BoxStatistics(dataset_of(boxes, size=(256, 256))).anchors(256)
    assert set(anchors) == {(12, 12), (90, 30), (30, 90)}


def test_boxes_follow_their_pixels_through_augmentation(tmp_path):
    image = Image.new("RGB", (256, 128), (0, 200, 0))
    ImageDraw.Draw(image).ellipse([150, 40, 189, 63], fill=(255, 0, 0))
    image.save(tmp_path / "a.png")
    voc(tmp_path / "a.xml", [("spot", 150, 40, 190, 64)], (256, 128))
    batches, errors = crops_of(load_dataset(tmp_path)), []
    for number in range(12):
        photos, targets = batches[number]
        for slot, pixels in enumerate(photos):
            boxes = targets["boxes"][targets["batch_index"] == slot]
            red = Image.fromarray(redness(pixels)).getbbox()
            is_whole = len(boxes) == 1 and boxes.min() > 1 and boxes.max() < len(pixels) - 1
            if is_whole and np.abs(boxes[0] - red).max() < 8:
                errors.append(boxes[0] - red)
    assert len(errors) > 25
    assert np.abs(errors).max() < 2
    assert np.abs(np.mean(errors, axis=0)).max() < 0.5
    assert np.array_equal(batches[3].photos, batches[3].photos)
    assert not np.array_equal(batches[3].photos, batches[4].photos)


def test_a_streak_s_mask_follows_its_pixels_also_where_a_crop_cuts_it(tmp_path):
    streak = Outline([[(20, 30), (40, 14), (240, 200), (220, 216)]])
    pixels = np.where(streak.mask((0, 0, 256, 256))[..., None], (255, 0, 0), (0, 200, 0))
    Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "a.png")
    voc(tmp_path / "a.xml", size=(256, 256))
    data = load_dataset(tmp_path)
    boxes = Boxes([streak.bounds], ["spot"], outlines=[streak])
    batches, overlaps = crops_of(data.with_photos([replace(data.photos[0], boxes=boxes)])), []
    for photos, targets in map(batches.__getitem__, range(5)):
        for row, mask in zip(targets["mask_rows"], targets["masks"].astype(bool), strict=True):
            photo = Image.fromarray(photos[targets["batch_index"][row]])
            box = tuple(targets["boxes"][row].tolist())
            red = redness(np.asarray(photo.resize((MASK_SIDE, MASK_SIDE), box=box)))
            overlaps.append((red & mask).sum() / (red | mask).sum())
            assert mask[:3].any() and mask[-3:].any() and mask[:, :3].any() and mask[:, -3:].any()
    assert len(overlaps) > 30 and np.median(overlaps) > 0.9


@pytest.mark.skipif(sys.platform != "linux", reason="loader processes are forked")
@pytest.mark.filterwarnings("ignore:.*(pin_memory|worker processes)")
def test_a_gpu_s_loader_processes_give_the_same_batches(leaves, monkeypatch):
    monkeypatch.setattr("detect.training.loader.usable_cores", lambda: 3)
    batches = crops_of(load_dataset(leaves))
    loaded = load_batches(batches, 5, torch.device("cuda"))
    for number, batch in zip(range(5, 9), loaded, strict=False):
        assert np.array_equal(batch.photos, batches[number].photos)
        assert np.array_equal(batch.targets.boxes, batches[number].targets["boxes"])


def test_the_lesion_map_marks_outlined_lesions_and_leaves_bare_boxes_open(tmp_path):
    image = Image.new("RGB", (256, 256), (0, 200, 0))
    streak, spot = [(20, 30), (240, 200), (230, 230), (10, 60)], [180, 20, 220, 60]
    ImageDraw.Draw(image).polygon(streak, fill=(255, 0, 0))
    ImageDraw.Draw(image).ellipse(spot, fill=(255, 0, 0))
    image.save(tmp_path / "a.png")
    outlines = [Outline([streak]), None, Outline([[(0, 0), (256, 0), (0, 256)]])]
    boxes = Boxes(
        [outlines[0].bounds, spot, [0, 0, 256, 256]], ["a", "a", "leaf"], outlines=outlines
    )
    data = dataset_of(boxes, size=(256, 256))
    batches = crops_of(data.with_photos([replace(data.photos[0], path=tmp_path / "a.png")]))
    for number in range(3):
        photos, targets = batches[number]
        maps, red = targets["lesion_maps"], redness(photos)
        assert red[maps == 1].mean() > 0.9 and red[maps == 0].mean() < 0.02
        assert 0.4 < red[maps == -1].mean() < 0.9
