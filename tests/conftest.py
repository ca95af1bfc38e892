import pytest
from hypothesis import settings

import detect
from detect.data.synthetic import write_synthetic_leaves
from tests.support import write

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

TINY = """
base: lite
model: {backbone: mobilenetv2_035, channels: 32}
training: {weights: random, batch_size: 8, learning_rate: 0.006}
"""


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    """Synthetic leaves of 96 px, with splits."""
    folder = tmp_path_factory.mktemp("leaves")
    for seed, (split, count) in enumerate({"train": 64, "val": 16, "test": 16}.items()):
        write_synthetic_leaves(folder / split, count, side=96, seed=seed)
    return folder


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory):
    return write(tmp_path_factory.mktemp("config") / "tiny.yaml", TINY)


@pytest.fixture(scope="session")
def run(leaves, tiny_config, tmp_path_factory):
    """The run folder of a small model that has learnt the leaves."""
    folder = tmp_path_factory.mktemp("run")
    detect.train(leaves, tiny_config, steps=300, out=folder, device="cpu")
    return folder


@pytest.fixture(scope="session")
def model(run):
    return detect.load_model(run, device="cpu")
