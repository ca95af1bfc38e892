"""Train every detector for the same time, one after another, and compare them.

    python tools/compare_detectors.py DATA --out DIR [--minutes 10] [--yolo-weights random]

Finished runs in DIR are kept, so it can be stopped and started again. The YOLO models need the
extra `yolo`. YOLO26n-seg takes part where DATA has outlines.
"""

import argparse
import logging
from pathlib import Path

import detect


def contenders(yolo_weights: str, has_outlines: bool) -> dict[str, detect.Config]:
    """No model tries int8, which would come out of its time, and each takes one pass a photo."""
    configs = {name: detect.load_config(name) for name in ("resnet34-cbam", "lite")}
    # Only the network with CBAM has distilled layers, so the ablation does without on both sides.
    configs["resnet34, stitched"] = configs["resnet34-cbam"].changed(distilled=False)
    configs["resnet34, stitched, no CBAM"] = configs["resnet34, stitched"].changed(cbam=False)
    configs |= {
        name: detect.load_config(name)
        for name in ("faster-rcnn-vgg16", "fast-rcnn", "ssd", "ssd-mobile")
    }
    segmenters = ["yolo26n-seg"] if has_outlines else []
    for network in ("yolo26n", "yolov5n", "yolov3-tiny", *segmenters):
        configs[network] = detect.load_config("yolo").changed(
            backbone=network, weights=yolo_weights
        )
    return {name: config.changed(int8=False, flip_averaging=1) for name, config in configs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument(
        "--groups", type=Path, help="a table of each photo's leaf or plot, for the intervals"
    )
    parser.add_argument("--yolo-weights", choices=["coco", "random"], default="coco")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("detect").setLevel("INFO")
    data, runs = detect.load_dataset(options.data), {}
    for name, config in contenders(options.yolo_weights, data.has_outlines).items():
        runs[name] = options.out / "runs" / name.replace(", ", "-").replace(" ", "-").lower()
        detect.train(
            data, config, minutes=options.minutes, out=runs[name], resume=runs[name].exists()
        )
    comparison = detect.compare(data, runs, options.out, groups=options.groups)
    print(comparison.table().round(3).to_string())


if __name__ == "__main__":
    main()
