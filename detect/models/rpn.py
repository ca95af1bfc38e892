"""The region proposal network (Ren et al., NeurIPS 2015), with one anchor a position."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from detect.models import box_ops
from detect.models.fpn import Grid, flattened, level_blocks
from detect.models.network import Targets
from detect.models.onnx_ops import batched_nms, nonzero, take

_OUTPUTS = 5  # the objectness logit, and four deltas
_ANCHOR_STRIDES = 4  # an anchor's side, in strides
_WINDOW = 5  # a box's candidates: so many positions squared around its centre, on each level
_POSITIVES = 10
# About the share of positions on a lesion. From higher up, all weights first turn negative, and
# then none can rise.
_PRIOR = 0.001


class Proposals(NamedTuple):
    """Of a whole batch, best first."""

    batch_index: Tensor  # (R,)
    boxes: Tensor  # (R, 4)
    objectness: Tensor  # (R,)
    rank: Tensor  # (R,), within its photo

    def best(self, count: int) -> Proposals:
        """At most `count` of each photo."""
        (rows,) = nonzero(self.rank < count)
        return Proposals(*(take(column, rows) for column in self))


class RPNHead(nn.Module):
    """Pyramid maps → (N, positions, 5): each anchor's objectness logit and four deltas.

    `for_organs` adds a second such output.
    """

    def __init__(self, channels: int, *, separable: bool, for_organs: bool) -> None:
        super().__init__()
        self.towers = level_blocks(channels, separable=separable)
        self.output = _output_layer(channels)
        self.organ_output = _output_layer(channels) if for_organs else None

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        hidden = [tower(level) for tower, level in zip(self.towers, levels, strict=True)]
        layers = filter(None, (self.output, self.organ_output))
        return [flattened(list(map(layer, hidden))) for layer in layers]


def _output_layer(channels: int) -> nn.Conv2d:
    layer = nn.Conv2d(channels, _OUTPUTS, 1)
    nn.init.normal_(layer.weight[:1], std=0.1)
    nn.init.normal_(layer.weight[1:], std=0.01)
    layer.bias = nn.Parameter(torch.tensor([math.log(_PRIOR / (1 - _PRIOR)), 0, 0, 0, 0]))
    return layer


def decode(outputs: Tensor, grid: Grid, batch_index: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The objectness logits (...) and boxes (..., 4) that the head's `outputs` give at `rows`."""
    picked = take(outputs.reshape(-1, _OUTPUTS), batch_index * grid.positions + rows)
    centre, stride = grid.locate(rows)
    boxes = box_ops.apply_deltas(centre, _ANCHOR_STRIDES * stride, picked[..., 1:] / 2)
    return picked[..., 0], boxes


def propose(outputs: Tensor, grid: Grid, min_logit: Tensor | float, max_iou: float) -> Proposals:
    """The boxes above `min_logit` that NMS keeps."""
    batch_index, rows = nonzero(outputs[..., 0] > min_logit)
    logits, boxes = decode(outputs, grid, batch_index, rows)
    boxes, scores = box_ops.clip(boxes, grid.image_size), logits.sigmoid()
    kept = batched_nms(boxes, scores, batch_index, grid.image_size[0], max_iou)
    batch_index = take(batch_index, kept)
    on_photo = membership(batch_index, len(outputs))
    return Proposals(
        batch_index=batch_index,
        boxes=take(boxes, kept),
        objectness=take(scores, kept),
        rank=(on_photo.cumsum(1) * on_photo).sum(0) - 1,
    )


def membership(batch_index: Tensor, photos: int) -> Tensor:
    """(N, R): 1 where one of R boxes lies on one of the batch's N photos."""
    return (batch_index == torch.arange(photos, device=batch_index.device)[:, None]).long()


def losses(outputs: Tensor, grid: Grid, targets: Targets) -> dict[str, Tensor]:
    """Objectness learns the IoU that its box will reach, and the box learns by GIoU."""
    logits = outputs[..., 0]
    with torch.no_grad():
        target_rows, rows, quality = _task_aligned_assignment(outputs, grid, targets)
        batch_index = targets.batch_index[target_rows]
        wanted = torch.zeros_like(logits)
        wanted[batch_index, rows] = quality
        total = quality.sum().clamp(min=len(outputs))
    errors = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    _, boxes = decode(outputs, grid, batch_index, rows)
    box_errors = box_ops.giou_loss(boxes, targets.boxes[target_rows]) * quality
    return {"objectness": errors.sum() / total, "proposal_box": 3 * box_errors.sum() / total}


def _task_aligned_assignment(
    outputs: Tensor, grid: Grid, targets: Targets
) -> tuple[Tensor, Tensor, Tensor]:
    """The positive anchors: the target that each serves, its row, and its wanted objectness.

    Each target takes those whose score and IoU are both high (TOOD, Feng et al., ICCV 2021).
    """
    steps = torch.arange(_WINDOW, device=outputs.device) - _WINDOW // 2
    centre = box_ops.centres(targets.boxes)[:, None]
    centre_cells = (centre / grid.strides[:, None]).long()
    cells = centre_cells[:, :, None] + torch.cartesian_prod(steps, steps)  # (G, L, W², 2)
    on_map = ((cells >= 0) & (cells < grid.sizes[:, None])).all(-1).flatten(1)
    rows = grid.starts[:, None] + cells[..., 1] * grid.sizes[:, :1] + cells[..., 0]
    rows = rows.flatten(1) * on_map

    batch_index = targets.batch_index[:, None]
    logits, boxes = decode(outputs, grid, batch_index, rows)
    position, stride = grid.locate(rows)
    # A spot smaller than a cell holds no position, so those within a cell of its centre count too.
    reach = torch.maximum(box_ops.extents(targets.boxes)[:, None] / 2, stride)
    near = ((position - centre).abs() <= reach).all(-1)
    overlap = box_ops.iou(boxes, targets.boxes[:, None]) * (on_map & near)
    alignment, best = (logits.sigmoid().sqrt() * overlap**6).topk(_POSITIVES, dim=1)
    rows, overlap = rows.gather(1, best), overlap.gather(1, best)

    # An anchor that several boxes want serves the one that it overlaps most; of equals, the last.
    anchor = (batch_index * grid.positions + rows).flatten()

    def is_highest(claims: Tensor) -> Tensor:  # floats, since MPS can't take the maximum of int64
        highest = claims.new_zeros(outputs[..., 0].numel())
        return claims == highest.scatter_reduce(0, anchor, claims, "amax")[anchor]

    order = torch.arange(1, len(anchor) + 1, device=anchor.device).float()
    overlaps_most = is_highest((overlap.flatten() * 1e4).floor())
    won = is_highest(order * overlaps_most).view_as(rows) & (alignment > 0)
    alignment, overlap = alignment * won, overlap * won
    share = alignment / alignment.amax(1, keepdim=True).clamp(min=1e-30)
    quality = share * overlap.amax(1, keepdim=True)
    target_rows, slot = won.nonzero(as_tuple=True)
    return target_rows, rows[target_rows, slot], quality[target_rows, slot]
