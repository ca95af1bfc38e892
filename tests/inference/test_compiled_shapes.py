import numpy as np
import pytest

import detect
from detect.data.synthetic import synthetic_leaf
from detect.inference import compiled_shapes
from detect.inference.compiler import Compiler
from detect.inference.cpu_runtime import _shared_core
from detect.inference.openvino_import import openvino, opset13

PHOTOS = [np.full((rows, 4, 3), rows, np.uint8) for rows in range(1, 13)]


class CountingCore:
    def __init__(self, error_for_any_shape=0):
        self.core, self.shapes, self.error = _shared_core(), [], error_for_any_shape

    def compile_model(self, model, device, options):
        self.shapes.append(None if model.is_dynamic() else model.input().shape[1])
        if model.is_dynamic():
            output = model.get_results()[0].input_value(0)
            shifted = opset13.add(output, np.asarray(self.error, np.float32))
            model = openvino.Model([shifted], model.get_parameters())
        return self.core.compile_model(model, device, options)


def run_all(core, photos, tolerance=0):
    pixels = opset13.parameter([1, -1, -1, 3], np.uint8)
    model = openvino.Model([opset13.convert(pixels, np.float32)], [pixels])
    compiler = Compiler(core, model, {"INFERENCE_PRECISION_HINT": "f32"})
    compiled = compiled_shapes.CompiledShapes(compiler, 24)
    for photo in photos:
        with compiled.start(photo).outputs() as (output,):
            assert np.abs(output[0] - photo).max() <= tolerance


def test_only_the_first_shape_and_frequent_ones_get_their_own_compilation():
    run_all(core := CountingCore(), PHOTOS * 2 + PHOTOS[6:7] * 300)
    assert core.shapes == [1, None, 7]


def test_a_camera_s_lying_and_upright_photos_need_no_compilation_for_any_shape():
    run_all(core := CountingCore(), [PHOTOS[5], PHOTOS[5].swapaxes(0, 1)] * 3)
    assert core.shapes == [6, 4]


def test_large_inputs_earn_their_own_compilation_sooner():
    run_all(core := CountingCore(), PHOTOS[:1] + [np.zeros((1024, 1024, 3), np.uint8)] * 12)
    assert core.shapes == [1, None, 1024]


def test_no_shape_is_shared_where_that_would_change_the_answer():
    run_all(core := CountingCore(error_for_any_shape=0.01), PHOTOS * 2)
    assert core.shapes == [1, None, *range(2, 13)]


@pytest.mark.parametrize(("difference", "own_shapes"), [(0.008, []), (0.05, range(2, 9))])
def test_one_value_may_round_the_other_way_but_not_be_far_off(difference, own_shapes):
    error = np.zeros((1, 1, 400, 3))
    error[0, 0, 7, 1] = difference
    core, photos = CountingCore(error), [np.zeros((rows, 400, 3), np.uint8) for rows in range(1, 9)]
    run_all(core, photos, tolerance=0.01)
    assert core.shapes == [1, None, *own_shapes]


def test_a_photo_s_answer_does_not_depend_on_the_photos_before_it():
    leaf, _ = synthetic_leaf(np.random.default_rng(0), 160, lesions=5)
    first, later = (detect.load_model("lesions", device="cpu").runtime for _ in range(2))
    (alone,), (*_, after) = first.run([leaf]), later.run([leaf[:64], leaf[:96], leaf])
    assert len(alone) and np.allclose(alone.xyxy, after.xyxy, atol=0.01)
    assert np.allclose(alone.scores, after.scores, atol=1e-4)
