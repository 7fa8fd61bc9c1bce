import os

import pytest

from credal_fast._atomic import atomic_write


def test_the_old_content_stands_until_the_end(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    path.chmod(0o640)
    with atomic_write(path) as stream:
        stream.write(b"new")
        stream.flush()
        assert path.read_bytes() == b"old"
    assert (path.read_bytes(), path.stat().st_mode & 0o777, os.listdir(tmp_path)) == (b"new", 0o640, ["out"])


def test_an_interruption_leaves_the_old_file_and_nothing_else(tmp_path):
    def interrupted():
        with atomic_write(tmp_path / "out") as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert ((tmp_path / "out").read_bytes(), os.listdir(tmp_path)) == (b"old", ["out"])


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    with atomic_write(tmp_path / "link") as stream:
        stream.write(b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"


@pytest.mark.parametrize(("name", "message"), [("absent/out", "folder does not exist"), (".", "not a regular file")])
def test_places_that_cannot_be_written(tmp_path, name, message):
    with pytest.raises(ValueError, match=message), atomic_write(tmp_path / name):
        pass
