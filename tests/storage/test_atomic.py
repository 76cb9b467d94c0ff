import os
import stat
import subprocess
import sys

import pytest

from lazyctl.storage import atomic
from lazyctl.storage.atomic import replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and pipes")


def save(path, text):
    with replacing(path) as temporary:
        temporary.write_text(text)


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_a_file_keeps_its_mode_and_is_private_while_it_is_written(tmp_path, mode):
    path = tmp_path / "model"
    path.touch()
    path.chmod(mode)
    with replacing(path) as temporary:
        temporary.write_text("new")
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")


def test_a_new_file_has_the_usual_mode(tmp_path):
    save(tmp_path / "saved", "new")
    (tmp_path / "plain").touch()
    assert (tmp_path / "saved").stat().st_mode == (tmp_path / "plain").stat().st_mode


@posix
def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        save(pipe, "new")
        assert reader.read() == "new"
    assert pipe.is_fifo()


def test_the_next_save_removes_what_a_killed_one_left(tmp_path):
    path = tmp_path / "model"
    save(path, "old")
    script = (
        f"import os, runpy\nreplacing = runpy.run_path({atomic.__file__!r})['replacing']\n"
        f"with replacing({str(path)!r}) as t: t.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert (path.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)
    save(path, "new")
    assert list(tmp_path.iterdir()) == [path]


def test_a_save_in_progress_is_left_alone(tmp_path):
    with replacing(tmp_path / "model") as temporary:
        temporary.write_text("slow")
        save(tmp_path / "model", "quick")
    assert (tmp_path / "model").read_text() == "slow"
