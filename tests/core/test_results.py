import os
import subprocess
import sys

import pytest

from detect.core.atomic import atomic_folder, write_text
from detect.core.errors import LesionError
from detect.core.results import result_file, results_in
from tests.support import write


def run(folder, *names, kind="tables", text="ours", keep=False):
    with results_in(folder, kind) as claim:
        for path in [claim(name, keep=keep) for name in names]:
            write_text(path, text)


def contents(folder):
    files = [path for path in folder.rglob("[!.]*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_rerun_replaces_its_results_and_removes_only_its_own_stale_ones(tmp_path):
    run(tmp_path, "a.csv", "b.csv", "edited.csv", "figures/c d.svg", "masks/plot/a.png")
    run(tmp_path, "leaf.jpg", keep=True)
    run(tmp_path, "report.html", kind="report")
    run(tmp_path / "nested", "b.csv")
    write(tmp_path / "edited.csv", "mine")
    run(tmp_path, "a.csv", text="new")
    assert contents(tmp_path) == {
        "a.csv": "new",
        "edited.csv": "mine",
        **dict.fromkeys(["leaf.jpg", "report.html", "nested/b.csv"], "ours"),
    }


@pytest.mark.parametrize("name", ["a.csv", "plots.csv"])
def test_a_file_that_was_edited_or_saved_in_our_folder_is_refused_at_the_claim(tmp_path, name):
    run(tmp_path, "a.csv")
    before = (tmp_path / "a.csv").stat()
    os.utime(write(tmp_path / name, "mine"), ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(LesionError, match=name), results_in(tmp_path, "tables") as claim:
        claim(name)
    assert contents(tmp_path)[name] == "mine"


def test_a_file_that_is_saved_during_the_work_is_kept(tmp_path):
    with pytest.raises(LesionError, match="a.csv"), result_file(tmp_path / "a.csv") as path:
        write(path, "mine")
        write_text(path, "ours")
    assert contents(tmp_path) == {"a.csv": "mine"}


def test_a_link_is_the_users_even_if_it_leads_nowhere(tmp_path):
    (tmp_path / "a.csv").symlink_to("absent")
    with pytest.raises(LesionError, match="a.csv"):
        run(tmp_path, "a.csv")


def test_a_moved_folder_stays_ours(tmp_path):
    run(tmp_path / "old", "a.csv")
    run((tmp_path / "old").rename(tmp_path / "new"), "a.csv", text="new")
    assert contents(tmp_path) == {"new/a.csv": "new"}


HALF_WAY = """
import sys
from pathlib import Path
from detect.core.atomic import atomic_folder, atomic_path, write_text
from detect.core.results import results_in

out = Path(sys.argv[1])
with results_in(out, "tables") as claim, atomic_folder(out / "copy"):
    write_text(claim("a.csv"), "first")
    with atomic_path(claim("b.csv")) as temporary:
        temporary.write_text("half")
        print(flush=True)
        input()
"""


def test_a_rerun_works_after_a_kill_and_clears_only_what_dead_runs_left(tmp_path):
    users = write(tmp_path / ".thesis.part", "mine")
    command = [sys.executable, "-c", HALF_WAY, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        run(tmp_path, "other.csv", kind="other")
        assert len(list(tmp_path.glob(".*.part"))) == 3
        process.kill()
    run(tmp_path, "a.csv", "b.csv")
    assert list(tmp_path.glob(".*.part")) == [users]
    assert contents(tmp_path) == dict.fromkeys(["a.csv", "b.csv", "other.csv"], "ours")


def test_a_folder_that_fills_during_the_work_is_kept(tmp_path):
    with pytest.raises(LesionError, match="in use"), atomic_folder(tmp_path / "out") as folder:
        write(folder / "a.csv", "ours")
        write(tmp_path / "out/a.csv", "mine")
    assert contents(tmp_path) == {"out/a.csv": "mine"}
