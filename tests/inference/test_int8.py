from dataclasses import replace

import numpy as np
import pytest
import torch

import detect
from detect.core.machine import is_x86
from detect.core.paths import packaged_folder
from detect.data.synthetic import synthetic_leaf
from detect.inference import int8, onnx_graph
from detect.inference.cpu_runtime import CpuRuntime, _shared_core
from detect.inference.openvino_import import openvino, opset13
from detect.model_file import Int8, ModelFile, find_model
from detect.models.build import build_network, stored_tensors
from detect.training.source import DISTILLED

pytestmark = pytest.mark.skipif(not is_x86(), reason="int8 runs on x86 only")


def one_convolution(kernel):
    photo = opset13.parameter([1, 32, 32, 3], np.uint8)
    planes = opset13.transpose(opset13.convert(photo, np.float32), np.array([0, 3, 1, 2]))
    planes.output(0).set_names({"planes"})
    output = opset13.convolution(planes, opset13.constant(kernel), [1, 1], [0, 0], [0, 0], [1, 1])
    return openvino.Model([output], [photo])


def test_what_rounding_takes_from_each_output_on_average_is_given_back():
    rng, core = np.random.default_rng(0), _shared_core()
    kernel = rng.normal(size=(16, 3, 5, 5)).astype(np.float32)
    photo = (rng.integers(0, 56, (32, 32, 3)) + (200, 100, 0)).astype(np.uint8)
    measured = int8.calibrate(core, one_convolution(kernel), [photo], 1)

    def mean_outputs(settings):
        model = one_convolution(kernel)
        if settings:
            int8.quantise(model, settings)
        compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        return compiled(photo[None])[0].mean(axis=(0, 2, 3))

    as_stored_before = measured.model_copy(update={"channel_means": {}})
    corrected, uncorrected = (
        np.abs(mean_outputs(settings) - mean_outputs(None)).mean()
        for settings in (measured, as_stored_before)
    )
    assert corrected < 0.05 * uncorrected


@pytest.mark.parametrize(("outputs", "side", "is_rounded"), [(1, 7, 0), (5, 1, 0), (4, 3, 1)])
def test_a_spatial_gate_and_a_head_s_last_layer_stay_in_floats(outputs, side, is_rounded):
    model = one_convolution(np.ones((outputs, 3, side, side), np.float32))
    int8.quantise(model, Int8(kernel_bits=7, ranges={"planes": (0, 255)}))
    assert ("FakeQuantize" in {node.get_type_name() for node in model.get_ops()}) == is_rounded


@pytest.mark.parametrize("name", ["lesions", "leaves"])
def test_a_shipped_model_is_calibrated_for_bias_correction(name):
    integers = ModelFile.load(find_model(name)).info.int8
    assert integers.channel_means.keys() == integers.ranges.keys()


def test_the_lesion_map_hardly_changes():
    shipped, rng = ModelFile.load(find_model("lesions")), np.random.default_rng(0)
    graph, photos = onnx_graph.assemble(shipped), [synthetic_leaf(rng, 192, 6)[0] for _ in range(4)]
    exact, rounded = (
        np.stack([answer.lesion_map for answer in CpuRuntime(graph, info).run_raw(photos)])
        for info in (shipped.info.model_copy(update={"int8": None}), shipped.info)
    )
    assert 0 < np.square(rounded - exact).mean() < 0.005 * exact.var()


def test_settings_that_don_t_fit_the_network_are_refused_as_the_model_opens(tmp_path):
    shipped = ModelFile.load(find_model("lesions"))
    means = {name: values[:-1] for name, values in shipped.info.int8.channel_means.items()}
    integers = shipped.info.int8.model_copy(update={"channel_means": means})
    damaged = replace(shipped, info=shipped.info.model_copy(update={"int8": integers}))
    damaged.save(tmp_path / "a.safetensors")
    with pytest.raises(detect.LesionError, match="a.safetensors: damaged"):
        detect.load_model(tmp_path / "a.safetensors", device="cpu")


def test_normalising_in_rows_changes_no_answer(monkeypatch, tmp_path):
    pixels = synthetic_leaf(np.random.default_rng(0), 256, 6)[0][:, :192]
    in_rows, made = int8._normalised_in_rows, []

    def recorded(*arguments):
        made.append(in_rows(*arguments))
        return made[-1]

    answers = []
    for variant in (recorded, lambda *_: None):
        monkeypatch.setattr(int8, "_normalised_in_rows", variant)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / variant.__name__.strip("<>")))
        answers += detect.load_model("lesions", device="cpu").runtime.run([pixels])
    assert sum(map(bool, made)) == 1
    first, second = (np.sort(answer.scores)[-3:] for answer in answers)
    assert first.min() > 0.3 and first == pytest.approx(second, abs=0.03)


@pytest.mark.slow
def test_the_flagship_shares_one_compilation_among_rare_shapes():
    start = ModelFile.load(packaged_folder("weights") / DISTILLED)
    torch.manual_seed(0)
    tensors = {**stored_tensors(build_network(start.info)), **start.tensors}
    graph = onnx_graph.assemble(replace(start, tensors=tensors))
    leaf = synthetic_leaf(np.random.default_rng(0), 256, 6)[0]
    integers = CpuRuntime(graph, start.info).calibrate([leaf])
    runtime = CpuRuntime(graph, start.info.model_copy(update={"int8": integers}))
    runtime.run([leaf, leaf[:128]])
    assert runtime._compiled._any_shape_agrees
