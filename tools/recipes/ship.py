"""Make a trained model one of the shipped ones, with what its card says stored in the file.

python -m tools.recipes.ship NAME MODEL DATA [--threshold T] [--input-size PIXELS] [--int8 DIR]
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import detect
from detect.batches.crops import Crops
from detect.core.paths import packaged_folder
from detect.core.scaling import scaled_size
from detect.data.duplicates import perceptual_hashes, to_text
from detect.inference import onnx_graph
from detect.inference.cpu_runtime import CpuRuntime
from detect.inference.training_photos import describe_training_photos
from detect.model_file import Int8, ModelFile, find_model
from detect.models.build import restore_network
from detect.models.cost import count_cost
from detect.models.onnx_export import export_graph
from tools.recipes.pack import chosen_photos
from tools.recipes.writing import read_dataset

CREDITS = {
    "coffee-lesions": "Esgario et al. 2020, github.com/esgario/lara2018 (MIT)",
    "field-diseases": "artificial-intelligence-82oex/detecting-diseases, Roboflow (CC BY 4.0)",
    "six-crops": "mnhs-workspace-fzujg/leaf-disease-2-5wun8, Roboflow (CC BY 4.0)",
    "rose-leaves": "tigers-domain/rose-diseases-detection-rryri, Roboflow (CC BY 4.0)",
    "strawberry-leaves": "Afzaal et al. 2021, strawberry diseases (CC BY 4.0)",
    "rice-lesions": "github.com/dnth/paddy_disease_detection (CC BY 4.0)",
    "soy-rust": "Embrapa and UFF, github.com/Prograf-UFF/asrdnet_dataset (MIT)",
}
PURPOSES = {
    "leaves": "Outlines the leaves of any crop. It finds no lesions.",
    "lesions": "Finds and outlines lesions on the leaves of any crop. It doesn't name the disease.",
    "coffee-lesions": "Finds and outlines coffee leaves' lesions. It doesn't name the disease.",
    "field-diseases": "Boxes diseased leaves and fruit of bean and strawberry, not single lesions.",
}
# Rounding the narrower layers of `leaves` costs it accuracy on val.
_FEWEST_INT8_CHANNELS = {"leaves": 48}
_UNDESCRIBED = {
    "leaf_size": None,
    "leaf_size_range": None,
    "only_on_leaves": False,
    "backdrop": None,
    "appearance": (),
}


def of_one_set(name: str, info: detect.ModelInfo, data: Path) -> dict[str, Any]:
    train = detect.load_dataset(data / name).split("train")
    return {
        **describe_training_photos(train, info.input_size),
        "credit": tuple(dict.fromkeys([CREDITS[name], *info.credit])),
        "counts_lesions": name != "field-diseases",
    }


def of_a_recipe(name: str, info: detect.ModelInfo, data: Path) -> dict[str, Any]:
    """Composed photos say nothing of real ones, so the model remembers their sources instead."""
    sources = [photo for _, photo in chosen_photos(data) if photo.split == "train"]
    _, hashes = perceptual_hashes(detect.Dataset(data, (), tuple(sources)))
    # A run from this model trains as `lite` does, and not as the recipe did.
    config = detect.load_config("lite").changed(weights="imagenet")
    assert config.model == info.config.model
    # Leaves of the usual sizes are searched as they are; only far ones are enlarged.
    leaf = 0.6 * info.input_size
    framing = {"leaf_size": leaf, "leaf_size_range": (leaf / 2, 10 * leaf)}
    return {
        **_UNDESCRIBED,
        **(framing if name == "lesions" else {}),
        "config": config,
        "credit": tuple(CREDITS.values()),
        "photos": {},
        "inherited_photos": to_text(hashes),
    }


def calibrated(name: str, model_file: ModelFile, composed: Path) -> Int8:
    """The statistics for int8, on what a recipe wrote into the folder `composed`."""
    train = read_dataset(composed).split("train")
    config = model_file.info.config.changed(crop_size=256, augmentation="flips")
    as_data = {"classes": train.classes, "organs": train.organs, "config": config}
    crops = Crops(train, model_file.info.model_copy(update=as_data)).sample(64 * 256**2)
    unrounded = model_file.info.model_copy(update={"int8": None})
    runtime = CpuRuntime(onnx_graph.assemble(model_file), unrounded)
    return runtime.calibrate(list(crops), _FEWEST_INT8_CHANNELS.get(name, 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PURPOSES)
    parser.add_argument("model", help="a run folder or a model file")
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--threshold", type=float, help="in place of the run's")
    parser.add_argument("--input-size", type=int, help="in place of the run's")
    parser.add_argument("--int8", type=Path, help="a recipe's photos, to calibrate int8 on")
    arguments = parser.parse_args()
    trained = ModelFile.load(find_model(arguments.model))
    settings = {"score_threshold": arguments.threshold, "input_size": arguments.input_size}
    info = trained.info.model_copy(update={key: value for key, value in settings.items() if value})
    describe = of_one_set if arguments.name in CREDITS else of_a_recipe
    fields = describe(arguments.name, info, arguments.data) | {"purpose": PURPOSES[arguments.name]}
    shipped = replace(trained, info=info.model_copy(update=fields))
    network = restore_network(shipped.info, shipped.tensors)
    if describe is of_a_recipe:  # runs from it take over its graph, so that must be the code's
        shipped = replace(shipped, graph=export_graph(network, (96, 64))[0])
    cost = count_cost(network, network, scaled_size((1, 1), info.input_size))
    fields = {"training": {**info.training, **cost._asdict()}}
    if arguments.int8:
        fields["int8"] = calibrated(arguments.name, shipped, arguments.int8)
    shipped = replace(shipped, info=shipped.info.model_copy(update=fields))
    shipped.save(packaged_folder("weights") / f"{arguments.name}.safetensors")
