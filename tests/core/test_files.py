import pytest

from detect.core.atomic import atomic_path
from detect.core.errors import LesionError
from detect.core.folders import make_output_folder, walk_files
from tests.support import write


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    path = write(tmp_path / "a.txt", "old")
    with pytest.raises(LesionError, match="a.txt.*No space"), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.txt", "old")]


def test_walking_skips_litter_our_output_and_link_loops(tmp_path):
    make_output_folder(tmp_path / "out")
    for name in ("b/1.jpg", "a.jpg", ".DS_Store", "._a.jpg", "__MACOSX/a.jpg", "out/a.jpg"):
        write(tmp_path / name, "")
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert list(walk_files(tmp_path)) == [tmp_path / "a.jpg", tmp_path / "b/1.jpg"]
