"""The region proposal network: one anchor a position, trained on the positions that suit each box best."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from detect.models import box_ops
from detect.models.network import Targets
from detect.models.pyramid import Grid, flattened, level_blocks

_ANCHOR_STRIDES = 4  # an anchor's side, in strides
_WINDOW = 5  # a box's candidates: so many positions squared around its centre, on each level
_POSITIVES = 10
# About the share of positions on a lesion. From higher up, all weights first turn negative, and then none can rise.
_PRIOR = 0.001


class ProposalHead(nn.Module):
    """Pyramid maps → (N, positions, 5): the objectness logit and the four deltas of each anchor."""

    def __init__(self, channels: int, *, separable: bool) -> None:
        super().__init__()
        self.towers = level_blocks(channels, separable=separable)
        self.output = nn.Conv2d(channels, 5, 1)
        nn.init.normal_(self.output.weight[:1], std=0.1)
        nn.init.normal_(self.output.weight[1:], std=0.01)
        self.output.bias = nn.Parameter(torch.tensor([math.log(_PRIOR / (1 - _PRIOR)), 0, 0, 0, 0]))

    def forward(self, levels: list[Tensor]) -> Tensor:
        return flattened(
            [self.output(tower(level)) for tower, level in zip(self.towers, levels, strict=True)]
        )


def decode(anchors: Tensor, photo: Tensor, rows: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    """The objectness logits (...) and boxes (..., 4) at `rows` of the photos `photo`."""
    picked = anchors.flatten(0, 1)[photo * anchors.shape[1] + rows]
    centre, stride = grid.locate(rows)
    return picked[..., 0], box_ops.shifted(centre, _ANCHOR_STRIDES * stride, picked[..., 1:] / 2)


def propose(
    anchors: Tensor, grid: Grid, floor: Tensor | float, max_iou: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The distinct proposals whose logit is above `floor`, best first: photo, box, objectness, rank in the photo."""
    where = (anchors[..., 0] > floor).nonzero()
    photo = where[:, 0]
    logits, boxes = decode(anchors, photo, where[:, 1], grid)
    boxes, scores = box_ops.clipped(boxes, grid.limits), logits.sigmoid()
    kept = box_ops.suppress(boxes, scores, photo, grid.limits, max_iou)
    photo = photo[kept]
    of_photo = membership(photo, anchors)
    return photo, boxes[kept], scores[kept], (of_photo.cumsum(1) * of_photo).sum(0) - 1


def membership(photo: Tensor, anchors: Tensor) -> Tensor:
    """(N, R): 1 where one of R proposals lies on one of the batch's N photos."""
    return (photo == torch.arange(anchors.shape[0], device=photo.device)[:, None]).long()


def losses(anchors: Tensor, grid: Grid, targets: Targets) -> dict[str, Tensor]:
    """Objectness learns the IoU that its box will reach, and the box learns by GIoU."""
    with torch.no_grad():
        box, rows, quality = _assign(anchors, grid, targets)
        wanted = torch.zeros_like(anchors[..., 0])
        wanted[targets.photo[box], rows] = quality
        total = quality.sum().clamp(min=len(anchors))
    logits = anchors[..., 0]
    errors = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    _, boxes = decode(anchors, targets.photo[box], rows, grid)
    box_errors = box_ops.giou_loss(boxes, targets.boxes[box]) * quality
    return {"objectness": errors.sum() / total, "proposal_box": 3 * box_errors.sum() / total}


def _assign(anchors: Tensor, grid: Grid, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """The positive anchors: the target that each serves, its row, and the objectness that it should reach."""
    steps = torch.arange(_WINDOW, device=anchors.device) - _WINDOW // 2
    centre = box_ops.centres(targets.boxes)[:, None]
    cells = (centre / grid.strides[:, None]).long()[:, :, None] + torch.cartesian_prod(
        steps, steps
    )  # (G, L, W², 2)
    on_map = ((cells >= 0) & (cells < grid.sizes[:, None])).all(-1).flatten(1)
    rows = (grid.starts[:, None] + cells[..., 1] * grid.sizes[:, :1] + cells[..., 0]).flatten(
        1
    ) * on_map

    photo = targets.photo[:, None]
    logits, boxes = decode(anchors, photo, rows, grid)
    position, stride = grid.locate(rows)
    # A spot smaller than a cell holds no position, so those within a cell of its centre count too.
    near = (
        (position - centre).abs()
        <= torch.maximum(box_ops.extents(targets.boxes)[:, None] / 2, stride)
    ).all(-1)
    overlap = box_ops.iou(boxes, targets.boxes[:, None]) * (on_map & near)
    fitness, best = (logits.sigmoid().sqrt() * overlap**6).topk(_POSITIVES, dim=1)
    rows, overlap = rows.gather(1, best), overlap.gather(1, best)

    # An anchor that several boxes want serves the one that it overlaps most, and of equals the last.
    flat = (photo * anchors.shape[1] + rows).flatten()

    def is_highest(
        claims: Tensor,
    ) -> Tensor:  # of floats, since Apple's MPS can't take the maximum of int64
        return (
            claims
            == claims.new_zeros(anchors[..., 0].numel()).scatter_reduce(0, flat, claims, "amax")[
                flat
            ]
        )

    order = torch.arange(1, len(flat) + 1, device=flat.device).float()
    won = is_highest(order * is_highest((overlap.flatten() * 1e4).floor())).view_as(rows) & (
        fitness > 0
    )
    fitness, overlap = fitness * won, overlap * won
    quality = (
        fitness / fitness.amax(1, keepdim=True).clamp(min=1e-30) * overlap.amax(1, keepdim=True)
    )
    box, slot = won.nonzero(as_tuple=True)
    return box, rows[box, slot], quality[box, slot]
