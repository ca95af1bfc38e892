"""The mask head: coarse attention for each box, blended with fine maps of the whole photo.

It follows BlendMask (Chen et al., CVPR 2020). Mask R-CNN's grid of 28 cells would blur a thin
streak or a leaf's edge; here the edges come from maps at stride 2, whatever a box's size.
The first of those maps also learns to mark all lesion pixels by itself: the lesion map.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from detect.models import box_ops
from detect.models.fpn import Grid, conv_block, doubled
from detect.models.network import Features, Targets
from detect.models.onnx_ops import reshape_like, shape_of
from detect.models.roi_align import pyramid_roi_align

_BASES = 4
_DETAIL_CHANNELS, _REGION_CHANNELS = 16, 32
_BINS, _MARGIN = 12, 1.25
_LEVEL_SIDES = (64, 128, 256)  # one level finer than the box head's
_TRAINING_POINTS = 24  # along each side of a box
_TRAINING_BOXES = 6  # a photo, on average
_MAP_WEIGHT = 2
_DICE_CELLS = 30  # added above and below, so that a crop without lesions has a Dice too


class MaskHead(nn.Module):
    positions: Tensor

    def __init__(self, channels: int, *, for_organs: bool) -> None:
        super().__init__()
        self.detail = nn.Conv2d(3, _DETAIL_CHANNELS, 4, 2, 1, bias=False)
        self.lateral = conv_block(channels, _DETAIL_CHANNELS, 1)
        self.merge = nn.Sequential(
            nn.BatchNorm2d(_DETAIL_CHANNELS),
            nn.ReLU(inplace=True),
            nn.Conv2d(_DETAIL_CHANNELS, _BASES, 3, padding=1),
        )
        self.region = nn.Conv2d(channels + _BASES, _REGION_CHANNELS, 1)
        self.positions = nn.Parameter(0.1 * torch.randn(1, _REGION_CHANNELS, _BINS, _BINS))
        self.convs = nn.ModuleList(
            nn.Conv2d(_REGION_CHANNELS, _REGION_CHANNELS, 3, padding=reach, dilation=reach)
            for reach in (1, 2, 1)
        )
        self.attention = _attention_layer()
        self.organ_attention = _attention_layer() if for_organs else None

    def bases(self, photos: Tensor, finest_level: Tensor) -> Tensor:
        """(N, bases, H / 2, W / 2), from the pixels themselves and the pyramid's finest level."""
        detail = self.detail((photos.float() / 64 - 2).permute(0, 3, 1, 2))
        bases: Tensor = self.merge(detail + doubled(self.lateral(finest_level)).to(detail.dtype))
        return bases

    def forward(
        self, features: Features, grid: Grid, batch_index: Tensor, boxes: Tensor, lattice: Tensor
    ) -> Tensor:
        """Logits (R, S, S) at the shares `lattice` (S,) of each box's height and width.

        With organs they are (R, 2, S, S): of the lesion in each box, and of the organ.
        """
        bin_shares = boxes.new_tensor(
            [((at + 0.5) / _BINS - 0.5) * _MARGIN + 0.5 for at in range(_BINS)]
        )
        region = pyramid_roi_align(
            features["pyramid"],
            grid,
            batch_index,
            boxes,
            bins=_BINS,
            margin=_MARGIN,
            level_sides=_LEVEL_SIDES,
        ).permute(0, 3, 1, 2)
        coarse_bases = sample_boxes(
            features["bases"], grid.image_size, batch_index, boxes, bin_shares
        )
        hidden = self.region(torch.cat([region, torch.stack(coarse_bases, 1)], 1)) + self.positions
        for conv in self.convs:
            hidden = hidden + conv(hidden.relu())
        bases = sample_boxes(features["bases"], grid.image_size, batch_index, boxes, lattice)
        # Bilinear upsampling to the lattice, as a product of matrices.
        weights = (1 - (lattice[:, None] - bin_shares).abs() * (_BINS / _MARGIN)).relu()

        def blended(layer: nn.Module) -> Tensor:
            attention = layer(hidden.relu()).float()
            with torch.autocast(boxes.device.type, enabled=False):
                attention = weights @ attention @ weights.T
            logits = attention[:, 0]
            for number, base in enumerate(bases, 1):
                logits = logits + attention[:, number] * base
            return logits

        if self.organ_attention:
            return torch.stack([blended(self.attention), blended(self.organ_attention)], dim=1)
        return blended(self.attention)

    def losses(
        self, features: Features, grid: Grid, targets: Targets, is_organ: Tensor
    ) -> dict[str, Tensor]:
        """Cross-entropy and Dice, in boxes that are about as far off as a detection's."""
        assert targets.masks is not None and targets.mask_rows is not None
        with torch.no_grad():
            # A large instance has more to teach, and more of a photo's diseased area.
            sides = box_ops.extents(targets.boxes[targets.mask_rows]).sum(1)
            draws = sides.sqrt() / torch.empty_like(sides).exponential_()
            count = min(len(draws), _TRAINING_BOXES * len(features["bases"]))
            chosen = draws.topk(count).indices
            rows = targets.mask_rows[chosen]
            true_boxes = targets.boxes[rows]
            boxes = box_ops.clip(box_ops.jittered(true_boxes, 0.04), grid.image_size)
            steps = torch.arange(_TRAINING_POINTS, device=boxes.device)
            lattice = (steps + torch.rand_like(steps, dtype=torch.float32)) / _TRAINING_POINTS
            wanted = _masks_at(targets.masks[chosen], true_boxes, boxes, lattice)
        logits = self(features, grid, targets.batch_index[rows], boxes, lattice)
        if self.organ_attention:
            logits = torch.where(is_organ[rows, None, None], logits[:, 1], logits[:, 0])
        errors = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        found = logits.sigmoid()
        dice = (2 * (found * wanted).sum((1, 2)) + 1) / ((found + wanted).sum((1, 2)) + 1)
        losses = {"mask": (2 * errors.mean((1, 2)) + 1 - dice).sum() / max(count, 1)}
        if targets.lesion_maps is not None:
            losses["lesion_map"] = _lesion_map_loss(features["bases"][:, 0], targets.lesion_maps)
        return losses


def _lesion_map_loss(logits: Tensor, lesion_maps: Tensor) -> Tensor:
    """Cross-entropy and each crop's Dice, of `logits` (N, H / 2, W / 2)."""
    wanted = functional.avg_pool2d((lesion_maps == 1).float(), 2)
    is_known = functional.avg_pool2d((lesion_maps >= 0).float(), 2)
    errors = functional.binary_cross_entropy_with_logits(logits, wanted, is_known)
    found = logits.sigmoid() * is_known
    dice = (2 * (found * wanted).sum((1, 2)) + _DICE_CELLS) / (
        (found + wanted).sum((1, 2)) + _DICE_CELLS
    )
    return _MAP_WEIGHT * (2 * errors + 1 - dice.mean())


def _attention_layer() -> nn.Conv2d:
    layer = nn.Conv2d(_REGION_CHANNELS, 1 + _BASES, 1)
    nn.init.normal_(layer.weight, std=0.02)
    layer.bias = nn.Parameter(torch.tensor([0.0] + [1.0] * _BASES))
    return layer


def sample_boxes(
    maps: Tensor, image_size: Tensor, batch_index: Tensor, boxes: Tensor, lattice: Tensor
) -> list[Tensor]:
    """For each channel of `maps` (N, C, h, w), samples (R, S, S) on the boxes' lattices."""
    xs, ys = _lattice_points(boxes, lattice)
    # Kept between the outer cells' centres: ONNX Runtime takes five times as long to pad borders.
    half_cells = 0.5 / shape_of(maps)[2:].to(boxes)
    xs = (xs / image_size[0]).maximum(half_cells[1]).minimum(1 - half_cells[1])
    ys = (ys / image_size[1]).maximum(half_cells[0]).minimum(1 - half_cells[0])
    photos, channels = maps.shape[:2]
    if photos > 1:  # one tall map serves the whole batch
        ys = (ys + batch_index[:, None]) / photos
        maps = maps.transpose(0, 1).flatten(1, 2)[None]
    points = _crossed(xs, ys)
    samples = functional.grid_sample(maps, points.reshape(1, -1, 1, 2), align_corners=False)
    model = points[..., 0]
    return [reshape_like(samples[0, channel], model) for channel in range(channels)]


def _masks_at(masks: Tensor, mask_boxes: Tensor, boxes: Tensor, lattice: Tensor) -> Tensor:
    """`masks` (R, S, S), which are stretched over `mask_boxes`, on the lattices of `boxes`."""
    corner, extent = mask_boxes[:, :2].repeat(1, 2), box_ops.extents(mask_boxes).repeat(1, 2)
    points = _crossed(*_lattice_points((boxes - corner) / extent, lattice))
    return functional.grid_sample(masks[:, None].float(), points, align_corners=False)[:, 0]


def _lattice_points(boxes: Tensor, lattice: Tensor) -> tuple[Tensor, Tensor]:
    points = boxes[:, :2, None] + box_ops.extents(boxes)[:, :, None] * lattice
    return points[:, 0], points[:, 1]


def _crossed(xs: Tensor, ys: Tensor) -> Tensor:
    """Shares (R, S) of a map's width and height → `grid_sample`'s points (R, S, S, 2)."""
    across = (2 * xs - 1)[:, None, :, None] * xs.new_tensor([1, 0])
    return across + (2 * ys - 1)[:, :, None, None] * xs.new_tensor([0, 1])
