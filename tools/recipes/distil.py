"""Teach the flagship's first stages, FPN and heads what `lesions` knows.

python -m tools.recipes.distil LESIONS_DATA OUT --steps N

Its last two stages keep their ImageNet weights, so the file can leave them out.
"""

import argparse
import time
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor, nn

import detect
from detect.batches.crops import Crops
from detect.core.machine import keep_freed_memory
from detect.model_file import ModelFile, find_model
from detect.models.build import build_network, restore_network, stored_tensors
from detect.models.device import pick_device, placed
from detect.models.model_stitching import take_heads
from detect.models.network import Network, Targets
from detect.models.onnx_export import export_graph
from detect.training.loader import load_batches
from detect.training.stepper import Stepper
from tools.recipes.writing import read_dataset

SETTINGS = {
    "crop_size": 160,
    "batch_size": 8,
    "optimizer": "muon",
    "learning_rate": 0.002,
    "backbone_rate": 0.5,
    "frozen_share": 0,
}
HINT_WEIGHT = 15
_INPUT_SIZE = 320
_IMAGENET_STAGES = ("backbone.body.layer3.", "backbone.body.layer4.")
_STITCHING_PIXELS = 48 * 256**2
_REPORT_PERIOD = 50


class Pupil(Network):
    """Its pyramid must also match the teacher's (FitNets, Romero et al. 2015)."""

    def __init__(self, network: Network, teacher: Network) -> None:
        super().__init__()
        self.network, self.backbone = network, network.backbone
        self.teacher = teacher.requires_grad_(False)
        network.pyramid.register_forward_hook(self._keep_pyramid)

    def _keep_pyramid(self, _module: nn.Module, _inputs: object, outputs: tuple) -> None:
        self._pyramid = outputs

    def forward(self, photos: Tensor) -> Tensor:
        return self.network(photos)

    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        losses = self.network.losses(photos, targets)
        (levels, _), (hints, _) = self._pyramid, self.teacher.pyramid(self.teacher.backbone(photos))
        errors = [
            (level - hint).square().mean() / hint.var((0, 2, 3)).mean()
            for level, hint in zip(levels, hints, strict=True)
        ]
        # Most lesions are found on the finest levels.
        shares = torch.tensor([0.45, 0.3, 0.15, 0.1], device=photos.device)
        return losses | {"hint": HINT_WEIGHT * (shares * torch.stack(errors)).sum()}


def distil(data: detect.Dataset, steps: int) -> tuple[detect.ModelInfo, Network]:
    teacher, device = ModelFile.load(find_model("lesions")), pick_device()
    config = detect.load_config("resnet34-cbam").changed(**SETTINGS)
    info = teacher.info.model_copy(update={"config": config, "graph": None, "training": {}})
    batches = Crops(data.split("train"), info.model_copy(update={"input_size": _INPUT_SIZE}))
    sample = torch.from_numpy(batches.sample(_STITCHING_PIXELS))
    torch.manual_seed(0)
    network = build_network(info)
    network.load_pretrained("imagenet", lambda: sample)
    take_heads(network, teacher, info.classes, sample)
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(not name.startswith(_IMAGENET_STAGES))
    pupil = Pupil(network, placed(restore_network(teacher.info, teacher.tensors), device))
    stepper, started, recent = Stepper(pupil, config.training, device), time.monotonic(), []
    for step, batch in enumerate(islice(load_batches(batches, 0, device), steps), 1):
        if losses := stepper.step(batch.photos, batch.targets, (step - 1) / steps):
            recent.append(torch.stack([sum(losses.values()), losses["hint"]]).detach())
        if step % _REPORT_PERIOD == 0:
            total, hint = torch.stack(recent[-_REPORT_PERIOD:]).mean(0).tolist()
            seconds = time.monotonic() - started
            print(f"{step} steps, {seconds:.0f} s: own {total - hint:.3f}, hint {hint:.3f}")
    return info.model_copy(update={"training": {"steps": steps}}), network


def save(info: detect.ModelInfo, network: Network, path: Path) -> None:
    tensors = stored_tensors(network).items()
    learnt = {name: part for name, part in tensors if not name.startswith(_IMAGENET_STAGES)}
    graph, layout = export_graph(network.cpu(), (96, 64))  # which spares each run the export
    ModelFile(info.model_copy(update={"graph": layout}), learnt, graph).save(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with dataset.pickle")
    parser.add_argument("out", type=Path, help="the file to write")
    parser.add_argument("--steps", type=int, required=True)
    arguments = parser.parse_args()
    keep_freed_memory()
    dataset = read_dataset(arguments.data)
    save(*distil(dataset, arguments.steps), arguments.out)
