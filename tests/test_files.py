import io
import os
import stat
import tracemalloc
import zipfile

import numpy as np
import pytest

from jaxnn._files import read_arrays, written_whole

ARRAYS = {"a": np.arange(6.0).reshape(2, 3).T, "b": np.array(["x", "yz"]), "c": np.zeros((0, 2))}


def read(path, most_bytes=10_000):
    with read_arrays(path, "a table", most_bytes) as arrays:
        return {name: arrays[name] for name in ARRAYS}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_flipped_bit_is_harmless_or_names_the_file(save, tmp_path):
    save(path := tmp_path / "table.npz", **ARRAYS)
    whole, messages = path.read_bytes(), set()
    np.testing.assert_equal(read(path), ARRAYS)
    for place, byte in enumerate(whole):
        path.write_bytes(whole[:place] + bytes([byte ^ 1 << place % 8]) + whole[place + 1 :])
        try:
            np.testing.assert_equal(read(path), ARRAYS)
        except ValueError as error:
            messages.add(str(error).split(",")[0])
    assert messages == {f"{path} is not a table"}


def test_sizes_are_checked_before_anything_is_allocated(tmp_path):
    np.savez_compressed(tmp_path / "packed.npz", a=np.zeros(10**6))
    np.savez(tmp_path / "pickled.npz", a=np.array([print]))
    for name, descr in {"boastful": "<f8", "hollow": "|S0"}.items():
        header = {"descr": descr, "fortran_order": False, "shape": (10**8,)}
        np.lib.format.write_array_header_1_0(content := io.BytesIO(), header)
        with zipfile.ZipFile(tmp_path / f"{name}.npz", "w") as archive:
            archive.writestr("a.npy", content.getvalue())
    tracemalloc.start()
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name} is not a table.*(limit|declares)"):
            read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "absent.npz")


def write(path):
    """The draft's permissions while it is written."""
    with written_whole(path) as file:
        file.write(b"new")
        return stat.S_IMODE(os.fstat(file.fileno()).st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_the_draft_and_the_result_have_the_targets_permissions(mode, tmp_path):
    (path := tmp_path / ("long" * 62)).write_text("old")
    usual = stat.S_IMODE(path.stat().st_mode)
    path.chmod(mode)
    os.utime(path, (0, 0))
    (link := tmp_path / "link").symlink_to(path)
    assert write(link) == stat.S_IMODE(path.stat().st_mode) == mode
    assert (link.is_symlink(), path.read_text(), path.stat().st_mtime > 0) == (True, "new", True)
    assert write(tmp_path / "fresh") == usual


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_is_kept_and_no_other_group_gains_access(tmp_path, monkeypatch):
    def not_allowed(*arguments):
        raise PermissionError

    (path := tmp_path / "file").write_text("old")
    os.chown(path, 1234, 5678)
    path.chmod(0o660)
    assert (write(path), path.stat().st_uid, path.stat().st_gid) == (0o660, 1234, 5678)
    monkeypatch.setattr(os, "chown", not_allowed)
    assert write(path) == 0o600


def test_only_a_plain_writable_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "folder").mkdir()
    (tmp_path / "locked").touch(0o444)
    before = {path: path.stat().st_ino for path in tmp_path.iterdir()}
    for path in before:
        with pytest.raises(OSError, match=f"{path.name} is (a folder, a pipe|read-only)"):
            write(path)
    assert {path: path.stat().st_ino for path in tmp_path.iterdir()} == before
