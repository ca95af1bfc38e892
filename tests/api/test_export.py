import pytest

import detect
from tests.support import write


def test_another_model_of_that_name_is_kept(tmp_path):
    theirs = write(tmp_path / "model.onnx", "theirs")
    with pytest.raises(detect.LesionError, match="model.onnx: would be overwritten"):
        detect.export("coffee-lesions", theirs)
    assert theirs.read_text() == "theirs"
