import ctypes
import gc
import json
import shutil
import sys

import numpy as np
import onnx
import pytest
import safetensors.numpy
from PIL import Image

import detect
from detect.core import geometry
from detect.data.synthetic import synthetic_leaf
from detect.inference import onnx_graph
from detect.inference.cpu_runtime import CpuRuntime
from detect.model_file import ModelFile, find_model, shipped_models
from tests.support import dataset_of, write


def test_the_fast_path_int8_and_the_export_score_like_pytorch(leaves, run, model, tmp_path):
    expected = detect.evaluate(leaves, run, device="torch-cpu", split="all").ap50
    exported = detect.export(run, tmp_path / "model.onnx")
    graph = onnx_graph.assemble(ModelFile.load(model.path))
    integers = CpuRuntime(graph, model.info).calibrate(
        [detect.read_photo(path)[0] for path in leaves.glob("train/*.jpg")]
    )
    assert len(integers.ranges) > 15
    for other, margin in (
        (model, 0.01),
        (exported, 0.01),
        (
            detect.Model(
                model.info, CpuRuntime(graph, model.info.model_copy(update={"int8": integers}))
            ),
            0.03,
        ),
    ):
        assert detect.evaluate(leaves, other, split="all").ap50 == pytest.approx(
            expected, abs=margin
        )


def test_the_export_runs_in_plain_onnx_runtime_on_any_size(leaves, model, tmp_path):
    import onnxruntime

    session = onnxruntime.InferenceSession(detect.export(model, tmp_path / "model.onnx"))
    info = json.loads(session.get_modelmeta().custom_metadata_map["lesion_detect"])
    pixels = np.asarray(Image.open(leaves / "test/synthetic-leaf-000.jpg").resize((310, 290)))
    boxes, scores, labels = session.run(["boxes", "scores", "labels"], {"photo": pixels})
    ours = model.predict(pixels).detections
    assert geometry.iou(boxes[scores.argmax()], ours.xyxy).max() > 0.85
    assert info["classes"][labels[scores.argmax()]] in ours.labels
    assert (
        session.run(["scores"], {"photo": np.zeros((50, 400, 3), np.uint8)})[0].max(initial=0)
        < 0.25
    )


def test_boxes_are_in_pixels_of_the_upright_full_photo(leaves, model, tmp_path):
    upright = Image.open(leaves / "test/synthetic-leaf-000.jpg").resize((1000, 920))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif, quality=95)
    small = model.predict(leaves / "test/synthetic-leaf-000.jpg").detections
    for source in (tmp_path / "a.jpg", Image.open(tmp_path / "a.jpg")):
        prediction = model.predict(source)
        expected = geometry.rescaled(small.xyxy[0], (96, 96), (1000, 920))
        assert geometry.iou(expected, prediction.detections.xyxy).max() > 0.8
        assert prediction.draw().size == (1000, 920)


@pytest.mark.parametrize("leaves_a_side", [9, 16])
def test_hundreds_of_lesions_are_found_in_one_piece_and_across_tiles(model, leaves_a_side):
    rng = np.random.default_rng(5)
    sheet, corners, labels = np.zeros((96 * leaves_a_side, 96 * leaves_a_side, 3), np.uint8), [], []
    for top, left in 96 * np.array(list(np.ndindex(leaves_a_side, leaves_a_side))):
        sheet[top : top + 96, left : left + 96], boxes = synthetic_leaf(rng, 96, lesions=12)
        corners += list(boxes.xyxy + (left, top, left, top))
        labels += list(boxes.labels)
    found = model.predict(sheet, tile=96).detections
    scores = detect.evaluate(
        dataset_of(detect.Boxes(corners, labels)), detections={"0.jpg": found}, min_score=0
    )
    assert len(labels) > 400 and not found.capped
    assert scores.recall > 0.6 and scores.precision > 0.7


def test_a_photo_that_reaches_the_cap_is_flagged(leaves, run, monkeypatch):
    monkeypatch.setattr("detect.models.faster_rcnn.MAX_PROPOSALS", 1)
    assert (
        detect.load_model(run, device="torch-cpu")
        .predict(leaves / "test/synthetic-leaf-000.jpg")
        .detections.capped
    )


def test_damaged_foreign_and_newer_model_files(run, tmp_path):
    whole = (run / "best.safetensors").read_bytes()
    good = ModelFile.load(run / "best.safetensors")
    ModelFile(good.info.model_copy(update={"format_version": 99}), {}, b"").save(tmp_path / "newer")
    ModelFile(good.info, {}, good.graph).save(tmp_path / "hollow")
    safetensors.numpy.save_file({"a": np.zeros(1)}, tmp_path / "foreign")
    write(tmp_path / "cut", whole[: len(whole) // 2]), write(tmp_path / "junk.onnx", "not a model")
    messages = {
        "cut": "damaged",
        "hollow": "damaged",
        "junk.onnx": "damaged",
        "foreign": "not a Lesion",
        "newer": "newer",
        "gone": "no such",
    }
    for name, message in messages.items():
        with pytest.raises(detect.LesionError, match=f"{name}: .*{message}"):
            detect.load_model(tmp_path / name)


def test_no_sum_has_a_negative_axis_which_older_onnx_runtimes_misread_on_a_healthy_photo(model):
    for path in [model.path, *map(find_model, shipped_models())]:
        nodes = onnx.load_from_string(ModelFile.load(path).graph).graph.node
        constants = {
            node.output[0]: node.attribute[0].t for node in nodes if node.op_type == "Constant"
        }
        axes = [
            onnx.numpy_helper.to_array(constants[node.input[1]])
            for node in nodes
            if node.op_type == "ReduceSum"
        ]
        assert np.min(axes) >= 0


def test_one_file_is_enough(leaves, run, model, tmp_path):
    alone = detect.load_model(
        shutil.copy(run / "best.safetensors", tmp_path / "m.safetensors"), device="cpu"
    )
    photo = leaves / "test/synthetic-leaf-001.jpg"
    assert np.array_equal(
        alone.predict(photo).detections.xyxy, model.predict(photo).detections.xyxy
    )


@pytest.mark.parametrize("name", ["coffee-lesions", "field-diseases"])
def test_shipped_models_are_small_and_load_by_name(name):
    model = detect.load_model(name)
    assert (
        name in shipped_models()
        and model.path.stat().st_size <= 10**7
        and model.path.with_suffix(".md").exists()
    )
    assert not model.predict(np.full((300, 400, 3), 200, np.uint8)).detections


@pytest.mark.skipif(sys.platform != "linux", reason="OpenVINO sets a signal stack on Linux only")
def test_dropping_models_leaves_no_stale_signal_stack():
    def signal_stack():
        ctypes.CDLL(None).sigaltstack(None, stack := (ctypes.c_size_t * 3)())
        return stack[0]

    older = detect.load_model("field-diseases", device="cpu")
    before = signal_stack()
    newer = detect.load_model("field-diseases", device="cpu")
    assert signal_stack() == before
    del older, newer
    gc.collect()
    assert signal_stack() == before
