"""Makes mine.pt, whose untrained head sees things, and theirs.npz: what Ultralytics finds."""

import sys
from pathlib import Path

import numpy as np

from detect.yolo.offline import import_yolo

YOLO = import_yolo(Path.cwd())
import torch  # noqa: E402

torch.manual_seed(0)
network = YOLO(sys.argv[1]).model
for layer in network.modules():
    if isinstance(layer, torch.nn.BatchNorm2d):
        layer.momentum = 1
with torch.no_grad():
    network.train()(torch.nn.functional.interpolate(torch.rand(4, 3, 6, 6), 128, mode="bicubic"))
    for level in network.model[-1].cv3:
        level[-1].weight.mul_(8)  # or near ties would decide what is suppressed
        level[-1].bias.fill_(-30)[:2] = -4
torch.save({"model": network.eval().half(), "train_args": {"imgsz": 128}}, "mine.pt")
(found,) = YOLO("mine.pt").predict("leaf.png", conf=0.02, verbose=False)
masks = found.masks.data[:5] if found.masks else ()
np.savez("theirs.npz", boxes=found.boxes.data[:5], masks=masks)
