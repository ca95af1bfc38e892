"""Photos per second of `resnet34-cbam` beside stock torchvision's Faster R-CNN on ResNet-34.

    python tools/benchmark_torchvision.py DATA [--seconds 45] [--device auto] [--random-weights]

We train on crops, so one of our "photos" is as many crops as cover a whole one. On CUDA both sides
use mixed precision and batches of 32. Stock torchvision's photos are loaded beforehand, for free.
Neither side learns or predicts outlines.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import timm
import torch
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

import detect

STOCK_SIZE = 320


def stock_model(classes: int, random_weights: bool) -> FasterRCNN:
    if random_weights:  # frozen batch norm without statistics would overflow
        backbone = resnet_fpn_backbone(
            backbone_name="resnet34", weights=None, norm_layer=torch.nn.BatchNorm2d
        )
    else:
        backbone = resnet_fpn_backbone(backbone_name="resnet34", weights=None)
        backbone.body.load_state_dict(
            timm.create_model("resnet34.a1_in1k", pretrained=True).state_dict(), strict=False
        )
    return FasterRCNN(backbone, classes + 1, min_size=STOCK_SIZE, max_size=2 * STOCK_SIZE)


def as_tensor(pixels: np.ndarray, device: torch.device) -> torch.Tensor:
    return torch.tensor(pixels).to(device).permute(2, 0, 1) / 255


def train_stock(
    model: FasterRCNN, train: detect.Dataset, device: torch.device, seconds: float
) -> float:
    samples = []
    for photo in train.photos[:: max(1, len(train) // 256)]:
        labels = torch.tensor(
            [train.classes.index(name) + 1 for name in photo.boxes.labels], dtype=torch.long
        )
        target = {
            "boxes": torch.tensor(photo.boxes.xyxy).float().to(device),
            "labels": labels.to(device),
        }
        samples.append((as_tensor(detect.read_photo(photo.path)[0], device), target))
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(learning, 0.001, momentum=0.9)
    batch_size, source = 32 if device.type == "cuda" else 8, itertools.cycle(samples)

    def step() -> None:
        photos, targets = zip(*itertools.islice(source, batch_size), strict=True)
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = sum(model(list(photos), list(targets)).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()

    step()
    started, steps = time.perf_counter(), 0
    while time.perf_counter() - started < seconds:
        step()
        steps += 1
    return steps * batch_size / (time.perf_counter() - started)


def predict_stock(model: FasterRCNN, photos: list[np.ndarray], device: torch.device) -> None:
    batch_size = 32 if device.type == "cuda" else 4
    with (
        torch.no_grad(),
        torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"),
    ):
        for start in range(0, len(photos), batch_size):
            batch = [as_tensor(pixels, device) for pixels in photos[start : start + batch_size]]
            for result in model(batch):
                result["boxes"].cpu()


def print_rates(work: str, ours: float, stock: float) -> None:
    print(f"{work}, photos/s: ours {ours:.1f}, stock {stock:.1f}, ratio {ours / stock:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, default=45, help="of training, for each side")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--config", default="resnet34-cbam")
    parser.add_argument(
        "--random-weights",
        action="store_true",
        help="for torchvision, on a machine without network",
    )
    options = parser.parse_args()
    device, data = torch.device(options.device), detect.load_dataset(options.data)
    train = data.split("train")

    stock = stock_model(len(data.classes), options.random_weights).to(device)
    stock_rate = train_stock(stock, train, device, options.seconds)
    with tempfile.TemporaryDirectory() as folder:
        config = detect.load_config(options.config).changed(outlines=False)
        detect.train(data, config, minutes=options.seconds / 60, out=folder, device=options.device)
        ours = detect.load_model(Path(folder) / "last.safetensors", device=options.device)
    record = ours.info.training
    stepping_seconds = float(record["steps"]) * float(record["seconds_per_step"])
    print_rates("training", float(record["epochs"]) * len(train) / stepping_seconds, stock_rate)

    photos = [
        detect.read_photo(photo.path)[0]
        for photo in train.photos[: 640 if device.type == "cuda" else 24]
    ]
    stock.eval()
    rates = []
    for predict in (ours.detect, lambda part: predict_stock(stock, part, device)):
        predict(photos[: len(photos) // 5])
        started = time.perf_counter()
        predict(photos)
        rates.append(len(photos) / (time.perf_counter() - started))
    print_rates("prediction", *rates)


if __name__ == "__main__":
    main()
