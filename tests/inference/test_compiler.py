import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from detect.core.machine import is_x86
from detect.data.synthetic import synthetic_leaf
from detect.inference import compiler, onnx_graph
from detect.inference.cpu_runtime import CpuRuntime, _shared_core
from detect.inference.openvino_import import openvino, opset13
from detect.model_file import ModelFile, find_model
from tests.support import write


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/lesion-detect/compiled"


@pytest.fixture
def compilations(monkeypatch):
    """The shapes that were compiled, and not taken from the cache."""
    shapes, compile_anew = [], compiler.Compiler.compile

    def counted(self, shape, streams):
        shapes.append(shape)
        return compile_anew(self, shape, streams)

    monkeypatch.setattr(compiler.Compiler, "compile", counted)
    return shapes


def add(number, rows=2, streams=1):
    """Compiles a network that adds `number` to a photo, and checks its answer."""
    pixels = opset13.parameter([1, -1, -1, 3], np.uint8)
    total = opset13.add(opset13.convert(pixels, np.float32), np.float32(number))
    model, options = openvino.Model([total], [pixels]), {"INFERENCE_PRECISION_HINT": "f32"}
    caching = compiler.CachingCompiler(_shared_core(), model, options, str(number).encode())
    compiled = caching.compile((rows, 4, 3), streams)
    assert (compiled(np.ones((1, rows, 4, 3), np.uint8))[0] == 1 + number).all()
    assert compiled.get_property("NUM_STREAMS") <= streams


def test_a_compilation_serves_only_the_same_network_shape_and_computer(compilations, monkeypatch):
    for _ in range(2):
        add(1), add(2), add(1, rows=3), add(1, streams=2)
    assert len(compilations) == 4
    monkeypatch.setattr("platform.node", lambda: "another")
    add(1)
    assert len(compilations) == 5


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(np.float32(77).tobytes(), np.float32(78).tobytes()),
        lambda content: (
            content[: (at := content.rindex(b"PK\1\2") + 10)] + b"\x08" + content[at + 1 :]
        ),
    ],
    ids=["empty", "cut", "another weight", "marked as compressed"],
)
def test_a_damaged_one_is_made_again(damage, cache, compilations):
    add(77)
    (path,) = cache.iterdir()
    write(path, damage(path.read_bytes()))
    add(77), add(77)
    assert len(compilations) == 2


def test_without_a_folder_to_write_in_each_is_compiled(tmp_path, compilations, monkeypatch):
    write(tmp_path / "cache", "a file in the folder's place")
    add(1), add(1)

    def no_home():
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.delenv("XDG_CACHE_HOME"), monkeypatch.setattr(Path, "home", no_home)
    add(1)
    assert len(compilations) == 3


def test_the_least_recently_used_make_room(cache, compilations, monkeypatch):
    add(1)
    (path,) = cache.iterdir()
    monkeypatch.setattr(compiler, "_MOST_CACHED_BYTES", 2.5 * path.stat().st_size)
    for number in (2, 1, 3, 1):
        for path in cache.iterdir():  # a minute passes
            os.utime(path, (0, path.stat().st_mtime - 60))
        add(number)
    assert len(compilations) == 3 and len(list(cache.iterdir())) == 2


@pytest.mark.skipif(not is_x86(), reason="int8 runs on x86 only")
def test_a_model_answers_the_same_from_the_cache_but_not_with_other_weights(compilations):
    leaf, _ = synthetic_leaf(np.random.default_rng(0), 96, lesions=5)

    def lesion_map(model_file):
        runtime = CpuRuntime(onnx_graph.assemble(model_file), model_file.info)
        return runtime.run_raw([leaf])[0].lesion_map

    shipped, bias = ModelFile.load(find_model("lesions")), "mask_head.merge.2.bias"
    first = lesion_map(shipped)
    assert np.array_equal(lesion_map(shipped), first) and len(compilations) == 1
    changed = replace(shipped, tensors={**shipped.tensors, bias: shipped.tensors[bias] + 1})
    assert lesion_map(changed).mean() == pytest.approx(first.mean() + 1, abs=0.1)
