import gc
import os
import shutil

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings
from PIL import Image, ImageDraw

import detect
from detect.core.paths import cache_folder
from detect.data.synthetic import synthetic_leaf, write_synthetic_leaves
from tests.support import write

IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
if IS_WORKER:  # each has one core; this comes before torch is imported
    os.environ["OMP_NUM_THREADS"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# The hash of a style that Playwright adds for a screenshot in Firefox, and that our pages block.
SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA="

TINY = """
base: lite
model: {backbone: mobilenetv2_035, inner_share: 1, channels: 32}
training: {weights: random, batch_size: 8, learning_rate: 0.006}
"""


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """xdist can't carry a log that names a file whose name isn't valid UTF-8."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report


def pytest_collection_modifyitems(items):
    """The files that need `run` go first, to one worker, so that no other waits for it."""
    needing = {item.path for item in items if "run" in item.fixturenames}
    items.sort(key=lambda item: item.path not in needing)


@pytest.fixture(scope="module", autouse=True)
def imports_out_of_collection():
    """Each training collects garbage, and would spend a second on PyTorch's own objects."""
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()  # or extension modules report leaks at exit


@pytest.fixture(scope="session", autouse=True)
def slow_steps_once():
    """Each of these takes longer than most tests' training. An exported graph holds no weights."""
    from detect.training import setup, weights

    def remember(module, name, key_of):
        results, step = {}, getattr(module, name)

        def remembered(*arguments):
            if (key := key_of(*arguments)) not in results:
                results[key] = step(*arguments)
            return results[key]

        patch.setattr(module, name, remembered)

    def photos_key(dataset, size):
        return size, *((photo.path, photo.boxes.xyxy.tobytes()) for photo in dataset.photos)

    with pytest.MonkeyPatch.context() as patch:
        remember(weights, "export_graph", lambda network, size: (repr(network), size))
        remember(setup, "describe_training_photos", photos_key)
        yield


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """The same for all workers."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if IS_WORKER else own


@pytest.fixture(scope="session", autouse=True)
def cache_of_this_session(shared_folder):
    """But pretrained weights aren't downloaded again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "HF_HOME", os.environ.get("HF_HOME", str(cache_folder().with_name("huggingface")))
        )
        patch.setenv("XDG_CACHE_HOME", str(shared_folder / "cache"))
        yield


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
def run(leaves, tiny_config, shared_folder, tmp_path_factory):
    """The run folder of a small model that has learnt the leaves. One worker trains it for all."""
    trained = shared_folder / "trained"
    with FileLock(shared_folder / "trained.lock"):
        if not trained.exists():
            detect.train(leaves, tiny_config, steps=300, out=trained, device="cpu")
    return shutil.copytree(trained, tmp_path_factory.mktemp("run"), dirs_exist_ok=True)


@pytest.fixture(scope="session")
def model(run):
    return detect.load_model(run, device="cpu")


@pytest.fixture(scope="session")
def class_folders(tmp_path_factory):
    """Synthetic leaves of 64 px in a folder a class, with splits."""
    folder, rng = tmp_path_factory.mktemp("classes"), np.random.default_rng(0)
    for split, count in {"train": 24, "val": 6, "test": 6}.items():
        for name, colour in {
            "leaf healthy": None,
            "black": (20, 15, 10),
            "rust": (230, 120, 20),
        }.items():
            for number in range(count // 2 if split == "train" and not colour else count):
                image = Image.fromarray(synthetic_leaf(rng, 64, 0)[0])
                for x, y in rng.integers(14, 38, (3 * bool(colour), 2)).tolist():
                    ImageDraw.Draw(image).ellipse([x, y, x + 12, y + 12], fill=colour)
                (folder / split / name).mkdir(parents=True, exist_ok=True)
                image.save(folder / split / name / f"{number}.png")
    return folder


@pytest.fixture(scope="session")
def classifier(class_folders, tmp_path_factory):
    config = detect.load_config("compact-cnn").changed(input_size=64, batch_size=16)
    return detect.train(
        class_folders, config, steps=120, out=tmp_path_factory.mktemp("classifier"), device="cpu"
    )


@pytest.fixture(scope="session")
def browser():
    """Chromium. `LESION_TEST_BROWSER=firefox` takes Firefox, which needs playwright<1.63."""
    playwright = pytest.importorskip("playwright.sync_api")
    is_firefox = os.environ.get("LESION_TEST_BROWSER") == "firefox"
    names = ("firefox",) if is_firefox else ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"needs {names[0]}")
    with playwright.sync_playwright() as driver, pytest.MonkeyPatch.context() as patch:
        if is_firefox:
            for target in (playwright.Page, playwright.Locator):  # its driver's tap sends no event
                patch.setattr(target, "tap", target.click)
            yield driver.firefox.launch(executable_path=path, channel="moz-firefox")
        else:
            flags = ["--disable-gpu", "--disable-quic"]
            yield driver.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def new_page(browser):
    """Opens pages, and fails the test if one has a script error or asks another site."""
    contexts, faults = [], []

    def opened(link, **options):
        contexts.append(
            browser.new_context(**{"viewport": {"width": 1280, "height": 800}, **options})
        )
        page = contexts[-1].new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: SCREENSHOT_STYLE in str(error) or faults.append(error))
        page.on(
            "dialog",
            lambda dialog: (
                dialog.type == "beforeunload" or faults.append(dialog),
                dialog.accept(),
            ),
        )
        own = ("data:", "blob:", "file:", "/".join(link.split("/")[:3]))
        page.on(
            "request", lambda request: request.url.startswith(own) or faults.append(request.url)
        )
        page.goto(link)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not faults
