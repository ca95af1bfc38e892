"""Two ablations of the classifiers. Within one, all variants take the same steps and batches.

    python tools/compare_classifiers.py clahe DATA --out DIR [--steps 300]
    python tools/compare_classifiers.py fusion DATA --out DIR [--steps 100]

Finished runs in DIR are kept, so it can be stopped and started again.
"""

import argparse
from pathlib import Path

import detect

ABLATIONS = {
    "clahe": (
        "mobilenetv2-clahe",
        300,
        {
            "all-three": {},
            "no-clahe": {"clahe": False},
            "no-augmentation": {"augmentation": "none"},
            "no-dense-head": {"dense_head": False},
            "none-of-them": {"clahe": False, "augmentation": "none", "dense_head": False},
            "paper-s-optimiser": {
                "optimizer": "adamw",
                "learning_rate": 1e-5,
                "backbone_rate": 1,
                "frozen_share": 0,
            },
        },
    ),
    "fusion": (
        "fusion-aco-nca",
        100,
        {
            "aco-nca": {},
            "aco": {"selection": "aco"},
            "fused": {"selection": "none"},
            "mobilenetv2": {"selection": "none", "second_backbone": None},
            "mobilenetv3": {
                "selection": "none",
                "second_backbone": None,
                "backbone": "mobilenetv3_large_100.ra_in1k",
            },
        },
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ablation", choices=ABLATIONS)
    parser.add_argument("data", type=Path, help="class folders")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()
    base, steps, variants = ABLATIONS[options.ablation]
    data = detect.load_dataset(options.data)
    runs = {name: options.out / "runs" / name for name in variants}
    for name, settings in variants.items():
        config = detect.load_config(base).changed(**settings)
        detect.train(
            data, config, steps=options.steps or steps, out=runs[name], resume=runs[name].exists()
        )
    print(detect.compare(data, runs, options.out).table().round(3).to_string())


if __name__ == "__main__":
    main()
