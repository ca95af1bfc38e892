"""What a run starts from, and which of its layers then learn."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

import detect
from detect.core.paths import packaged_folder
from detect.model_file import ModelFile
from detect.models.build import build_network
from detect.models.timm_models import create_timm_model
from detect.training.run_folder import RunRecord
from detect.training.source import DISTILLED, keeps_to, start_of
from detect.training.weights import freeze_first_layers

FLAGSHIP, LITE = map(detect.load_config, ("resnet34-cbam", "lite"))


@pytest.fixture(scope="module")
def spots(leaves):
    return detect.load_dataset(leaves).split("train")


@pytest.fixture(scope="module")
def whole_leaves(spots):
    whole = detect.Boxes([[2, 2, 94, 94]], ["synthetic rust"])
    return spots.with_photos(replace(photo, boxes=whole) for photo in spots.photos)


def start(data, config):
    length = dict.fromkeys(["minutes", "epochs", "steps"])
    return start_of(RunRecord(data="", data_digest="", config=config, **length), data)


def test_lite_starts_from_lesions_only_where_that_finds_the_labels(spots, whole_leaves):
    assert start(spots, LITE).source.info.classes == ("lesion",)
    assert not any(start(whole_leaves, LITE)) and not any(start(spots, LITE.changed(channels=32)))


def test_a_model_of_leaves_alone_is_not_scored_on_other_classes(spots):
    assert not any(start(spots, LITE.changed(weights="leaves")))
    length = dict.fromkeys(["minutes", "epochs", "steps"])
    record = RunRecord(data="", data_digest="", config=LITE, from_model="leaves", **length)
    few = spots.with_photos(spots.photos[:4])
    assert not keeps_to(start_of(record, few).source, record, few)


def test_only_the_flagship_s_own_network_gets_the_distilled_layers(spots, whole_leaves):
    source, donor = start(spots, FLAGSHIP)
    assert source.info.config.model == FLAGSHIP.model and source.info.credit and donor is None
    assert not any(start(whole_leaves, FLAGSHIP))
    for changes in ({"cbam": False}, {"distilled": False}):
        source, donor = start(spots, FLAGSHIP.changed(**changes))
        assert source is None and donor.info.config.model == LITE.model


def test_a_distilled_backbone_is_completed_and_only_its_second_stage_learns(spots, tmp_path):
    pretrained = create_timm_model(FLAGSHIP.model.backbone).state_dict()
    safetensors.torch.save_file(pretrained, tmp_path / "model.safetensors")
    config = FLAGSHIP.changed(weights=str(tmp_path / "model.safetensors"))
    few = spots.with_photos(spots.photos[:4])
    model = detect.train(few, config, steps=3, out=tmp_path / "run", device="cpu")
    first = {f"backbone.body.{name}": part.half().numpy() for name, part in pretrained.items()}
    first |= ModelFile.load(packaged_folder("weights") / DISTILLED).tensors
    changed_stages = {
        name.split(".")[2]
        for name, part in ModelFile.load(model.path).tensors.items()
        if name.startswith("backbone.body.")
        and name.endswith("weight")
        and not np.array_equal(part, first[name])
    }
    assert changed_stages == {"layer2"}
    # The graph that ships with the start is that of today's network.
    photo = detect.read_photo(few.photos[0].path)[0]
    fast, plain = (
        detect.load_model(model.path, device=device).detect([photo])[0].scores[:3]
        for device in ("cpu", "torch-cpu")
    )
    assert len(fast) and fast == pytest.approx(plain, abs=0.1)


@pytest.mark.parametrize("is_learnt", [False, True])
def test_a_cbam_among_frozen_layers_is_frozen_only_once_it_has_learnt(is_learnt):
    config = FLAGSHIP.changed(backbone="resnet18d")
    with torch.device("meta"):
        network = build_network(detect.ModelInfo(classes=["a"], config=config, input_size=64))
    freeze_first_layers(network, 7, is_attention_learnt=is_learnt)
    body = network.backbone.body
    assert {part.requires_grad for part in body.maxpool.parameters()} == {not is_learnt}
    assert not any(part.requires_grad for part in body.layer1.parameters())
    assert all(part.requires_grad for part in body.layer2.parameters())
