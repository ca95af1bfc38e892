"""Train the network that answers a click in the annotator.

python -m tools.recipes.clicks LESIONS_DATA DATA OUT --steps N
"""

import argparse
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import detect
from detect.core.machine import keep_freed_memory
from detect.inference.click_network import ASPECTS, PROBABILITIES, RADII, RINGS, SHIFTS, VIEW
from detect.models.onnx_export import to_onnx
from detect.training.optimizer import Muon, set_rates
from tools.recipes import pixels as px
from tools.recipes.click_samples import Click, beside_lesions, clickable, on_a_lesion
from tools.recipes.writing import read_dataset

# People's own boxes, beside the composed photos.
_REAL_SHARES = {"coffee-lesions": 0.06, "six-crops": 0.04, "rice-lesions": 0.03, "soy-rust": 0.03}
_COMPOSED_SHARE, _HEALTHY_SHARE = 0.72, 0.12
_BATCH_SIZE, _LEARNING_RATE = 64, 0.006
_SIDE_SPREAD, _ASPECT_SPREAD = 0.08, 0.16  # of a target, in logarithms
_SHIFT_WEIGHT = 6
_REPORT_PERIOD = 100


class Block(nn.Module):
    """A convolution over rings (rows) and angles (columns). Those of 3 angles close the circle."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: tuple[int, int] = (3, 3),
        stride: tuple[int, int] = (1, 1),
        dilation: int = 1,
    ) -> None:
        super().__init__()
        padding = (dilation if kernel[0] == 3 else 0, 0)
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, (dilation, 1), bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.wraps, self.is_residual = kernel[1] == 3, inputs == outputs and stride == (1, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        closed = torch.cat([inputs[..., -1:], inputs, inputs[..., :1]], 3) if self.wraps else inputs
        outputs = self.norm(self.conv(closed)).relu_()
        return inputs + outputs if self.is_residual else outputs


class ClickNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        inwards = torch.tensor(np.log(3 * RADII / RADII[:, None]), dtype=torch.float32)
        self.register_buffer("inner_rings", (-(inwards / 0.6).square() / 2).softmax(1))
        self.layers = nn.Sequential(
            Block(8, 32, kernel=(2, 2), stride=(2, 2)),
            Block(32, 32, stride=(1, 2)),
            Block(32, 32, dilation=2),
            Block(32, 48, stride=(1, 2)),
            Block(48, 48, dilation=2),
            Block(48, 96, kernel=(1, 8)),
            *(Block(96, 96, kernel=(3, 1), dilation=dilation) for dilation in (1, 3, 6)),
        )
        self.sizes, self.shifts = nn.Conv2d(96, 2 * len(ASPECTS), 1), nn.Conv2d(96, 4, 1)
        nn.init.constant_(self.sizes.bias, -5)
        nn.init.zeros_(self.shifts.weight)

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """For each ring the probabilities of `EXTENTS`, and the shift to such a box's centre."""
        logits, shifts = self.logits_and_shifts(views)
        return logits.softmax(1)[:, :-1].unflatten(1, (len(RADII), -1)), shifts

    def logits_and_shifts(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """The last logit is that of no lesion."""
        features = self.layers(self._with_contrasts(views))
        logits, shifts = (
            head(features).permute(0, 2, 3, 1).flatten(1) for head in (self.sizes, self.shifts)
        )
        return functional.pad(logits, (0, 1)), 0.1 * shifts.unflatten(1, (-1, 2))

    def _with_contrasts(self, views: Tensor) -> Tensor:
        """A kernel can't see the middle from far out, so each pixel gets its difference from it."""
        colours, on_photo = views[..., :3] / 64, views[..., 3:] / 255
        inner = self.inner_rings @ colours.mean(2) / (self.inner_rings @ on_photo.mean(2) + 1e-3)
        contrasts = (colours - inner[:, :, None]) * on_photo
        lengths = contrasts.square().sum(3, keepdim=True).sqrt()
        channels = [colours - 1.8 * on_photo, 2 * contrasts, lengths, on_photo]
        return torch.cat(channels, 3).permute(0, 3, 1, 2)

    def loss(self, views: Tensor, extents: Tensor, shifts: Tensor) -> Tensor:
        logits, found_shifts = self.logits_and_shifts(views)
        targets = _soft_targets(extents)
        none = 1 - targets.sum((1, 2))[:, None]
        size_loss = functional.cross_entropy(logits, torch.cat([targets.flatten(1), none], 1))
        errors = (found_shifts - shifts[:, None]).abs().sum(2)
        return size_loss + _SHIFT_WEIGHT * (errors * targets.sum(2)).sum(1).mean()


def _soft_targets(extents: Tensor) -> Tensor:
    """(N, RADII, ASPECTS); zero where there is no lesion."""

    def nearness(values: Tensor, steps: np.ndarray, spread: float) -> Tensor:
        distances = (values.log()[:, None] - torch.tensor(steps).float().log()) / spread
        return (-distances.square() / 2).softmax(1)

    widths, heights = extents.clip(1).T
    by_side = nearness((widths * heights).sqrt() / 2, RADII, _SIDE_SPREAD)
    by_aspect = nearness(widths / heights, ASPECTS, _ASPECT_SPREAD)
    return by_side[:, :, None] * by_aspect[:, None] * extents.any(1)[:, None, None]


def clicks(composed: detect.Dataset, data: Path) -> Iterator[Click]:
    rng, photos, diseased = np.random.default_rng(0), {}, {}
    datasets = {name: detect.load_dataset(data / name) for name in _REAL_SHARES}
    for name, dataset in (datasets | {"composed": composed}).items():
        photos[name] = [clickable(rng, photo) for photo in dataset.split("train").photos]
        # A photo with more lesions gets more clicks.
        diseased[name] = [
            photo for photo in photos[name] for _ in range(round(len(photo.lesions) ** 0.5))
        ]
    shares = _REAL_SHARES | {"composed": _COMPOSED_SHARE, "healthy": _HEALTHY_SHARE}
    while True:
        if (source := px.weighted(rng, shares)) == "healthy":
            yield beside_lesions(rng, px.pick(rng, photos["composed"]))
        else:
            yield on_a_lesion(rng, px.pick(rng, diseased[source]))


def trained(samples: Iterator[Click], steps: int) -> ClickNetwork:
    torch.manual_seed(0)
    network = ClickNetwork().to(memory_format=torch.channels_last)
    kernels = {block.conv.weight: None for block in network.layers[1:]}
    others = [parameter for parameter in network.parameters() if parameter not in kernels]
    settings = {"peak": _LEARNING_RATE, "backbone": False}
    optimizers = [
        Muon([{"params": list(kernels), **settings}], torch.float32),
        torch.optim.AdamW([{"params": others, **settings}], fused=True),
    ]
    started, losses = time.monotonic(), []
    for step in range(1, steps + 1):
        columns = zip(*islice(samples, _BATCH_SIZE), strict=True)
        loss = network.loss(*(torch.from_numpy(np.stack(column)).float() for column in columns))
        set_rates(optimizers, (step - 1) / steps, frozen_share=0, cut=1)
        network.zero_grad()
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        losses.append(loss.item())
        if step % _REPORT_PERIOD == 0:
            seconds, recent = time.monotonic() - started, np.mean(losses[-_REPORT_PERIOD:])
            print(f"{step} steps, {seconds:.0f} s: {recent:.3f}", flush=True)
    return network.eval()


def save(network: ClickNetwork, path: Path) -> None:
    example = {VIEW: torch.zeros(1, *RINGS.shape[:2], 4)}
    path.write_bytes(to_onnx(network, example, [PROBABILITIES, SHIFTS]).SerializeToString())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("composed", type=Path, help="the folder with dataset.pickle")
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("out", type=Path, help="the file to write")
    parser.add_argument("--steps", type=int, required=True)
    arguments = parser.parse_args()
    keep_freed_memory()
    dataset = read_dataset(arguments.composed)
    save(trained(clicks(dataset, arguments.data), arguments.steps), arguments.out)
