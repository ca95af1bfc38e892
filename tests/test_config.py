import pytest

from detect import LesionError, load_config
from detect.config import config_names
from tests.support import write


@pytest.mark.parametrize("name", config_names())
def test_named_configs_load(name):
    assert load_config(name).name == name


def test_paper_has_the_published_settings():
    model, training = load_config("paper").model, load_config("paper").training
    assert (model.stem_downsampling, model.cbam, model.matched_iou, model.background_iou) == (
        False,
        True,
        0.5,
        0.2,
    )
    assert (training.epochs, training.learning_rate, training.batch_size) == (20, 0.001, 8)


def test_a_file_changes_its_base(tmp_path):
    config = load_config(
        write(tmp_path / "mine.yaml", "base: lite\ntraining:\n  learning_rate: 1e-3")
    )
    assert (config.name, config.model, config.training.learning_rate) == (
        "mine",
        load_config("lite").model,
        0.001,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training: {epocs: 3}", "unknown setting 'training.epocs'.*epochs"),
        ("epochs: 3", "unknown setting 'epochs'"),
        ("training: {epochs: -1}", "training.epochs.*greater than 0"),
        ("training: [", "broken YAML"),
        ("base: other", "base 'other'"),
        ("- 1", "expected the sections"),
        ("", "expected the sections"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, message):
    with pytest.raises(LesionError, match=f"bad.yaml: .*{message}"):
        load_config(write(tmp_path / "bad.yaml", text))


@pytest.mark.parametrize(("name", "setting"), [("lite", "decision"), ("dcdm", "backbone")])
def test_a_setting_of_another_architecture_is_refused(name, setting):
    with pytest.raises(LesionError, match=f"unknown setting 'model.{setting}' for"):
        load_config(name).changed(**{setting: "lda"})


@pytest.mark.parametrize(
    ("text", "architecture"),
    [
        ("model: {classifier: compact-cnn, cbam: false}", "compact-cnn"),
        ("model: {detector: yolo, backbone: yolo26n, cbam: false}", "yolo"),
        ("base: dcdm\nmodel: {classifier: null, detector: ssd}", "ssd"),
        ("base: lite\nmodel: {detector: ssd, inner_share: 1}", "ssd"),
    ],
)
def test_files_written_for_earlier_releases_load(tmp_path, text, architecture):
    assert load_config(write(tmp_path / "old.yaml", text)).model.architecture == architecture
