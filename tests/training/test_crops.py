import sys

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from detect import Boxes, load_config, load_dataset
from detect.config import TrainingSettings
from detect.training.batches import load_batches
from detect.training.crops import Crops
from detect.training.plan import make_plan
from tests.support import dataset_of, voc


@pytest.mark.parametrize(
    ("size", "lesion", "input_size", "crop_size"),
    [
        ((256, 256), 10, 256, 192),
        ((4000, 3000), 900, 256, 192),
        ((4000, 3000), 20, 1732, 192),
        ((2048, 256), 20, 362, 128),
    ],
)
def test_the_input_follows_the_lesions_and_the_crop_fits_the_photo(
    size, lesion, input_size, crop_size
):
    plan = make_plan(
        dataset_of(Boxes([[0, 0, lesion, lesion]], ["a"]), size=size), TrainingSettings()
    )
    assert (plan.input_size, plan.crop_size) == (input_size, crop_size)


def test_boxes_follow_their_pixels_through_augmentation(tmp_path):
    image = Image.new("RGB", (256, 128), (0, 200, 0))
    ImageDraw.Draw(image).ellipse([150, 40, 189, 63], fill=(255, 0, 0))
    image.save(tmp_path / "a.png")
    voc(tmp_path / "a.xml", [("spot", 150, 40, 190, 64)], (256, 128))
    data = load_dataset(tmp_path)
    batches = Crops(data, make_plan(data, TrainingSettings()), load_config("lite"), 8)
    errors = []
    for number in range(12):
        photos, targets, _ = batches[number]
        for slot, pixels in enumerate(photos.numpy().astype(int)):
            boxes = targets.boxes[targets.photo == slot].numpy()
            red = Image.fromarray(pixels[..., 0] > pixels[..., 1] + 40).getbbox()
            if (
                len(boxes) == 1
                and boxes.min() > 1
                and boxes.max() < len(pixels) - 1
                and np.abs(boxes[0] - red).max() < 8
            ):
                errors.append(boxes[0] - red)
    assert len(errors) > 25
    assert np.abs(errors).max() < 2
    assert np.abs(np.mean(errors, axis=0)).max() < 0.5
    assert batches[3].photos.equal(batches[3].photos) and not batches[3].photos.equal(
        batches[4].photos
    )


@pytest.mark.skipif(sys.platform != "linux", reason="loader processes are forked")
@pytest.mark.filterwarnings("ignore:.*(pin_memory|worker processes)")
def test_a_gpu_s_loader_processes_give_the_same_batches(leaves, monkeypatch):
    monkeypatch.setattr("detect.training.batches.usable_cores", lambda: 3)
    data = load_dataset(leaves)
    batches = Crops(data, make_plan(data, TrainingSettings()), load_config("lite"), 4)
    for number, batch in zip(
        range(5, 9), load_batches(batches, 5, torch.device("cuda")), strict=False
    ):
        assert batch.photos.equal(batches[number].photos) and batch.targets.boxes.equal(
            batches[number].targets.boxes
        )


def test_anchors_take_the_shapes_of_the_boxes():
    boxes = Boxes([[0, 0, 12, 12]] * 30 + [[0, 0, 90, 30]] * 10, ["a"] * 40)
    plan = make_plan(dataset_of(boxes, size=(256, 256)), TrainingSettings())
    assert set(plan.anchors) == {(12, 12), (90, 30), (30, 90)}


def test_fixed_proposals_are_found_once_and_move_with_the_boxes(leaves):
    data, calls = load_dataset(leaves).split("train"), []
    data = data.with_photos(data.photos[:1])

    def propose(pixels):
        calls.append(pixels.shape)
        return data.photos[0].boxes.xyxy

    batches = Crops(data, make_plan(data, TrainingSettings()), load_config("fast-rcnn"), 4)
    batches.propose = propose
    for number in range(3):
        targets = batches[number].targets
        assert len(targets.boxes) and targets.boxes[targets.labels < 0].equal(
            targets.boxes[targets.labels >= 0]
        )
    assert len(calls) == 1
