import pytest
import safetensors.torch
import timm
import torch
from torch.nn import functional
from torchvision.ops import roi_align

from detect import LesionError, load_config
from detect.config import config_names
from detect.model_file import ModelInfo
from detect.models import fast_ops
from detect.models.backbone import Backbone
from detect.models.build import build_network
from detect.models.network import Targets
from detect.models.pyramid import sample

DETECTORS = [n for n in config_names() if not (load_config(n).model.classifier or load_config(n).model.is_yolo)]


def timm_weights(name, path):
    """A timm network whose batch norms aren't the identity, saved as the hub has it."""
    torch.manual_seed(0)
    network = timm.create_model(name, features_only=True, out_indices=(1, 2, 3, 4))
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            module.weight.data.uniform_(0.5, 1), module.bias.data.normal_(0, 0.1)
    network(torch.randn(4, 3, 96, 96))
    safetensors.torch.save_file(network.state_dict(), path)
    return network.eval()


@pytest.mark.parametrize(
    ("name", "cbam", "fixed"), [("resnet34d", True, False), ("resnet34d", True, True), ("mobilenetv2_100", False, True)]
)
def test_pretrained_weights_keep_their_function(tmp_path, name, cbam, fixed):
    original = timm_weights(name, path := tmp_path / "w.safetensors")
    ours = Backbone(name, weights=str(path), cbam=cbam, stem_downsampling=True, fixed_batch_norm=fixed).eval()
    photos = torch.randint(0, 256, (2, 64, 96, 3), dtype=torch.uint8)
    with torch.no_grad():
        expected = original(((photos - ours.mean) / ours.std).permute(0, 3, 1, 2))
        for found, wanted in zip(ours(photos), expected, strict=True):
            torch.testing.assert_close(found, wanted, atol=2e-3, rtol=1e-3)


def test_the_stem_is_three_convolutions_of_64_whose_new_channels_and_cbam_learn():
    backbone = Backbone("resnet34d", weights="random", cbam=True, stem_downsampling=False, fixed_batch_norm=False)
    stem = [layer for layer in backbone.body.conv1 if isinstance(layer, torch.nn.Conv2d)]
    assert [(layer.out_channels, layer.kernel_size, layer.stride) for layer in stem] == [(64, (3, 3), (1, 1))] * 3
    maps = backbone(torch.randint(0, 256, (2, 32, 32, 3)))
    assert [32 // level.shape[-1] for level in maps] == backbone.strides == [1, 2, 4, 8]
    maps[-1].square().sum().backward()
    cbam = backbone.body.maxpool[1]
    assert all(
        part.abs().sum() > 0
        for part in (stem[2].weight.grad[:, 32:], cbam.spatial.weight.grad, cbam.excite.weight.grad)
    )


def test_wrong_weights_are_refused_not_replaced_by_random_ones(tmp_path):
    timm_weights("mobilenetv2_035", path := tmp_path / "w.safetensors")
    for weights in (path, tmp_path / "absent"):
        with pytest.raises(LesionError, match=weights.name):
            Backbone("resnet34d", weights=str(weights), cbam=True, stem_downsampling=True, fixed_batch_norm=False)


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize("boxes", [0, 2])
def test_every_network_handles_empty_and_half_empty_batches(name, boxes):
    torch.manual_seed(0)
    config = load_config(name).changed(weights="random")
    info = ModelInfo(classes=("a", "b", "c"), config=config, input_size=64, anchors=((6, 6), (20, 12), (70, 50)))
    network = build_network(info, weights="random")
    photos = torch.randint(0, 256, (2, 64, 96, 3), dtype=torch.uint8)
    targets = Targets(torch.tensor([1, 1]), torch.tensor([[5.0, 5, 8, 8], [20, 10, 96, 64]]), torch.tensor([0, 2]))
    loss = sum(network.losses(photos, Targets(*(part[:boxes] for part in targets))).values())
    loss.backward()
    assert loss.isfinite()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())
    with torch.no_grad():
        found = network.eval()(photos)
    assert found.boxes.shape == (len(found.scores), 4) and found.capped.shape == (2,)
    assert set(found.labels.tolist()) <= {0, 1, 2} and set(found.photo.tolist()) <= {0, 1}


@pytest.mark.parametrize("learning", [False, True])
def test_sampling_is_torchvision_s_aligned_roi_align(learning):
    features = torch.randn(1, 6, 9, 12, requires_grad=learning)
    boxes = torch.tensor([[1.3, 2.1, 7.7, 8.2], [0, 0, 12, 9], [4, 4, 4.5, 4.5]])
    points = boxes[:, :2, None] + (boxes[:, 2:] - boxes[:, :2])[:, :, None] * (torch.arange(5) + 0.5) / 5
    rows = features[0].permute(1, 2, 0).flatten(0, 1)
    ours = sample(rows, torch.zeros(3, dtype=torch.long), torch.tensor([[12, 9]]), points[:, 0], points[:, 1])
    theirs = roi_align(features, [boxes], 5, sampling_ratio=1, aligned=True)
    torch.testing.assert_close(ours, theirs.permute(0, 2, 3, 1).flatten(1))


def test_our_relu6_has_the_stock_gradient():
    values = (5 * torch.randn(200)).requires_grad_()
    ours, theirs = (
        torch.autograd.grad(relu(values * 1).square().sum(), values) for relu in (fast_ops.ReLU6(), functional.relu6)
    )
    torch.testing.assert_close(ours, theirs)
