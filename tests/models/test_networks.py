import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from torch.nn import functional
from torchvision.ops import box_iou, roi_align

from detect import LesionError, load_config
from detect.config import config_names
from detect.data.synthetic import synthetic_leaf
from detect.images import equalised
from detect.inference.cpu_runtime import onnxruntime
from detect.model_file import ModelFile, ModelInfo
from detect.models import fast_ops
from detect.models import roi_align as our_roi_align
from detect.models.anchors import FittedAnchors
from detect.models.backbone import Backbone, Encoder, build_backbone
from detect.models.build import build_network, stored_tensors, transfer_weights
from detect.models.cbam import CBAM
from detect.models.clahe_graph import clahe_graph
from detect.models.network import Targets
from detect.models.torchvision_parts import image_list

DETECTORS = [
    name
    for name, config in zip(config_names(), map(load_config, config_names()), strict=True)
    if config.model.task == "detection" and config.architecture.build
]


def pretrained(module, weights, sample=None):
    module.load_pretrained(str(weights), sample)
    return module.eval()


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
    ("name", "cbam", "fixed"),
    [("resnet34d", True, False), ("resnet34d", True, True), ("mobilenetv2_100", False, True)],
)
def test_pretrained_weights_keep_their_function(tmp_path, name, cbam, fixed):
    original = timm_weights(name, path := tmp_path / "w.safetensors")
    attention = CBAM(64, normalised=True) if cbam else None
    ours = pretrained(Backbone(name, cbam=attention, fixed_batch_norm=fixed), path)
    photos = torch.randint(0, 256, (2, 64, 96, 3), dtype=torch.uint8)
    with torch.no_grad():
        expected = original(((photos - ours.mean) / ours.std).permute(0, 3, 1, 2))
        for found, wanted in zip(ours(photos), expected, strict=True):
            torch.testing.assert_close(found, wanted, atol=2e-3, rtol=1e-3)


def test_pruning_keeps_the_channels_that_matter_and_makes_up_for_their_copies(tmp_path):
    original = timm_weights("mobilenetv2_100", path := tmp_path / "w.safetensors")
    state = original.state_dict()
    for key, values in state.items():  # each block's inner channels come in equal fours
        block, layer = key.rsplit(".", 2)[:2] if key.startswith("blocks") else ("", "")
        if (
            f"{block}.conv_pwl.weight" in state
            and layer in ("conv_pw", "bn1", "conv_dw", "bn2")
            and values.ndim
        ):
            values.copy_(values[::4].repeat_interleave(4, 0))
    for module in original.modules():
        module.momentum = 1
    rng = np.random.default_rng(0)
    photos = torch.from_numpy(np.stack([synthetic_leaf(rng, 96, 5)[0] for _ in range(24)]))
    original.train()((photos.permute(0, 3, 1, 2) - 115.0) / 58)
    safetensors.torch.save_file(state, path)
    whole, fitted, blind = (
        pretrained(
            Backbone("mobilenetv2_100", inner_share=share, fixed_batch_norm=True), path, sample
        )
        for share, sample in ((1, None), (0.5, lambda: photos[4:]), (0.5, None))
    )
    assert sum(map(torch.numel, fitted.parameters())) < 0.55 * sum(
        map(torch.numel, whole.parameters())
    )
    with torch.no_grad():
        wanted = whole(photos[:4])[1]
        errors = [
            float((part(photos[:4])[1] - wanted).square().mean() / wanted.var())
            for part in (fitted, blind)
        ]
    assert errors[0] < 0.05 < 0.3 < errors[1]


@pytest.mark.parametrize("name", ["mobilenetv3_large_100", "mobilenetv4_conv_small", "resnet18"])
def test_other_backbones_are_not_pruned(name):
    whole, asked = (Backbone(name, inner_share=share) for share in (1, 0.5))
    assert [part.shape for part in whole.parameters()] == [
        part.shape for part in asked.parameters()
    ]


def test_a_stem_of_another_width_is_left_alone_or_refused():
    assert len(Backbone("test_resnet")(torch.zeros(2, 64, 64, 3))) == 4
    with pytest.raises(LesionError, match="64 channels"):
        Backbone("test_resnet", cbam=CBAM(64, normalised=True))


def test_the_stem_is_three_convolutions_of_64_whose_new_channels_and_cbam_learn():
    backbone = Backbone(
        "resnet34d",
        cbam=CBAM(64, normalised=True),
        stem_downsampling=False,
        fixed_batch_norm=False,
    )
    stem = [layer for layer in backbone.body.conv1 if isinstance(layer, torch.nn.Conv2d)]
    assert [(layer.out_channels, layer.kernel_size, layer.stride) for layer in stem] == [
        (64, (3, 3), (1, 1))
    ] * 3
    maps = backbone(torch.randint(0, 256, (2, 32, 32, 3)))
    assert [32 // level.shape[-1] for level in maps] == backbone.strides == [1, 2, 4, 8]
    maps[-1].square().sum().backward()
    cbam = backbone.body.maxpool[1]
    assert all(
        part.abs().sum() > 0
        for part in (stem[2].weight.grad[:, 32:], cbam.spatial.weight.grad, cbam.excite.weight.grad)
    )


@pytest.mark.parametrize("name", ["paper", "resnet34-cbam"])
def test_a_few_steps_of_sgd_do_not_shut_cbam_s_gate(name):
    torch.manual_seed(0)
    cbam = build_backbone(load_config(name).model).body.maxpool[1]
    features = 10 * torch.randn(2, 64, 24, 24).relu()  # as large as those of a pretrained stem
    optimizer = torch.optim.SGD(cbam.parameters(), lr=0.001, momentum=0.9)
    for _ in range(12):
        optimizer.zero_grad()
        (cbam(features).mean() / 20).backward()
        optimizer.step()
    assert cbam(features).mean() > 0.8 * features.mean()


def test_wrong_weights_are_refused_not_replaced_by_random_ones(tmp_path):
    timm_weights("mobilenetv2_035", path := tmp_path / "w.safetensors")
    for weights in (path, tmp_path / "absent"):
        with pytest.raises(LesionError, match=weights.name):
            pretrained(Backbone("resnet34d"), weights)


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize("boxes", [0, 2])
def test_every_network_handles_empty_and_half_empty_batches(name, boxes):
    torch.manual_seed(0)
    config = load_config(name).changed(weights="random")
    info = ModelInfo(
        classes=("a", "b", "c"),
        config=config,
        input_size=64,
        anchors=((6, 6), (20, 12), (70, 50)),
        has_outlines=config.architecture.learns_outlines,
    )
    network = build_network(info)
    photos = torch.randint(0, 256, (2, 64, 96, 3), dtype=torch.uint8)
    targets = Targets(
        batch_index=torch.tensor([1, 1]),
        boxes=torch.tensor([[5.0, 5, 8, 8], [20, 10, 96, 64]]),
        labels=torch.tensor([0, 2]),
        masks=torch.ones(1, 64, 64, dtype=torch.uint8),
        mask_rows=torch.tensor([1]),
    )
    lesion_maps = torch.zeros(2, 64, 96, dtype=torch.int8)
    lesion_maps[1, 10:, 20:] = bool(boxes)
    targets = Targets(*(part[:boxes] for part in targets[:-1]), lesion_maps)
    loss = sum(network.losses(photos, targets).values())
    loss.backward()
    assert loss.isfinite()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())
    with torch.no_grad():
        found = network.eval()(photos)
    assert found.boxes.shape == (len(found.scores), 4) and found.capped.shape == (2,)
    assert set(found.labels.tolist()) <= {0, 1, 2} and set(found.batch_index.tolist()) <= {0, 1}


@pytest.mark.parametrize("learning", [False, True])
def test_sampling_is_torchvision_s_aligned_roi_align(learning):
    features = torch.randn(1, 6, 9, 12, requires_grad=learning)
    boxes = torch.tensor([[1.3, 2.1, 7.7, 8.2], [0, 0, 12, 9], [4, 4, 4.5, 4.5]])
    points = (
        boxes[:, :2, None] + (boxes[:, 2:] - boxes[:, :2])[:, :, None] * (torch.arange(5) + 0.5) / 5
    )
    rows = features[0].permute(1, 2, 0).flatten(0, 1)
    ours = our_roi_align.roi_align(
        rows, torch.zeros(3, dtype=torch.long), torch.tensor([[12, 9]]), points[:, 0], points[:, 1]
    )
    theirs = roi_align(features, [boxes], 5, sampling_ratio=1, aligned=True)
    torch.testing.assert_close(ours, theirs.permute(0, 2, 3, 1))


def test_our_relu6_has_the_stock_gradient():
    values = (5 * torch.randn(200)).requires_grad_()
    ours, theirs = (
        torch.autograd.grad(relu(values * 1).square().sum(), values)
        for relu in (fast_ops.ReLU6(), functional.relu6)
    )
    torch.testing.assert_close(ours, theirs)


def test_vgg_gets_its_weights_although_timm_renames_its_layers(tmp_path):
    whole = timm.create_model("vgg11")
    safetensors.torch.save_file(
        {f"features.{k}": v for k, v in whole.features.state_dict().items()}, tmp_path / "w"
    )
    ours = pretrained(Backbone("vgg11"), tmp_path / "w")
    photos = torch.randint(0, 256, (1, 64, 64, 3))
    torch.testing.assert_close(ours(photos)[-1], whole.features(ours.normalised(photos)))


def test_every_small_lesion_has_an_anchor_to_match():
    generator = FittedAnchors([(10, 10), (60, 40)], [8, 16, 32])
    maps = [torch.zeros(1, 1, 96 // stride, 128 // stride) for stride in (8, 16, 32)]
    (anchors,) = generator(image_list(torch.zeros(1, 96, 128, 3)), maps)
    assert len(anchors) == sum(
        n * part.numel() for n, part in zip(generator.num_anchors_per_location(), maps, strict=True)
    )
    corners = torch.cartesian_prod(torch.arange(118.0), torch.arange(86.0))
    assert box_iou(torch.cat([corners, corners + 10], 1), anchors).amax(1).min() > 0.45


def test_the_papers_classifiers_have_their_sizes():
    def network(name, classes):
        config = load_config(name)
        info = ModelInfo(
            classes=tuple(map(str, range(classes))),
            config=config,
            input_size=config.training.input_size,
        )
        return build_network(info), info.photo_size

    dcdm, size = network("dcdm", 25)
    assert (sum(part.numel() for part in dcdm.parameters()), size) == (51_161_305, (363, 272))
    layers = list(network("compact-cnn", 2)[0].modules())
    assert [part.kernel_size for part in layers if isinstance(part, torch.nn.Conv2d)] == [
        (2, 2)
    ] * 4
    assert [part.p for part in layers if isinstance(part, torch.nn.Dropout)] == [0.2] * 3
    assert (
        sum(part.nbytes for part in stored_tensors(network("mobilenetv2-clahe", 10)[0]).values())
        < 9e6
    )


@pytest.mark.parametrize("size", [(224, 224), (96, 160)])
def test_the_exported_clahe_is_opencv_s(size):
    pixels = synthetic_leaf(np.random.default_rng(0), 224, 5)[0][: size[0], : size[1]].copy()
    (theirs,) = onnxruntime.InferenceSession(clahe_graph().SerializeToString()).run(
        None, {"pixels": pixels[None]}
    )
    assert (
        np.abs(equalised(pixels).astype(int) - theirs[0]).mean()
        < 1
        < np.abs(pixels.astype(int) - theirs[0]).mean() / 5
    )


@pytest.mark.parametrize(
    "name", ["densenet121", "resnetv2_18", "test_vit", "mobilenetv3_small_050"]
)
def test_any_timm_network_keeps_its_function_as_a_classifier_s_encoder(name, tmp_path):
    original, side = timm.create_model(name, num_classes=0), 160
    original(torch.randn(2, 3, side, side))
    safetensors.torch.save_file(original.state_dict(), tmp_path / "w")
    ours = pretrained(Encoder(name, fixed_batch_norm=True), tmp_path / "w")
    photos = torch.randint(0, 256, (1, side, side, 3))
    with torch.no_grad():
        expected = original.eval()(ours.normalised(photos))
        torch.testing.assert_close(ours(photos), expected, atol=2e-3, rtol=1e-3)
    assert expected.shape == (1, ours.features)


@pytest.mark.parametrize("name", ["lite", "ssd-mobile", "fast-rcnn", "compact-cnn"])
def test_transferred_weights_keep_the_shared_classes(name):
    config = load_config(name)
    if "backbone" in type(config.model).model_fields:
        config = config.changed(backbone="mobilenetv2_035")
    old, new = (
        ModelInfo(classes=classes, config=config, input_size=64, anchors=((6, 6), (70, 50)))
        for classes in (("a", "b"), ("new", "B", "other"))
    )
    source, network = build_network(old), build_network(new)
    for parameter in source.parameters():
        parameter.data = torch.randn_like(parameter).half().float()
    transfer_weights(ModelFile(old, stored_tensors(source), b""), network, new.classes)
    learned, layers = source.state_dict(), network.class_layers()
    assert layers
    for key, tensor in network.state_dict().items():
        if (rows := layers.get(key.rpartition(".")[0])) is None:
            assert tensor.equal(learned[key]), key
            continue
        ours = tensor.unflatten(0, (-1, rows.shared + 3 * rows.per_class))
        theirs = learned[key].unflatten(0, (-1, rows.shared + 2 * rows.per_class))
        second = slice(rows.shared + rows.per_class, rows.shared + 2 * rows.per_class)
        first = slice(rows.shared, second.start)
        assert ours[:, second].equal(theirs[:, second]) and not ours[:, first].equal(
            theirs[:, first]
        )
        assert ours[:, : rows.shared].equal(theirs[:, : rows.shared])
