"""Write a file so that a failure leaves the old one whole, and read one that may be damaged."""

import contextlib
import functools
import math
import os
import secrets
import shutil
import stat
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import numpy as np


@contextlib.contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A hidden draft, which takes the name `path`, and its permissions, once it is complete."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist. Create it first.")
    if replacing := target.exists():
        if not target.is_file():
            raise FileExistsError(f"{path} is a folder, a pipe or a device. Name a plain file.")
        if not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
            raise PermissionError(f"{path} is read-only. Make it writable, or choose another name.")
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.unfinished")
    opener = functools.partial(os.open, mode=0o600 if replacing else 0o666)
    try:
        with open(draft, "xb", opener=opener) as file:
            if replacing:
                _copy_permissions(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(target: Path, draft: Path) -> None:
    old, new = target.stat(), draft.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        with contextlib.suppress(OSError):  # Members may give a file to a group; root, to anyone.
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    if draft.stat().st_gid == old.st_gid:
        shutil.copystat(target, draft)  # With any access control list.
    else:
        draft.chmod(stat.S_IMODE(old.st_mode) & ~stat.S_IRWXG)


@contextlib.contextmanager
def damage_named(path: str | os.PathLike[str], what: str) -> Iterator[None]:
    """Whatever goes wrong while a file's content is parsed is a ValueError with the file's name."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # Parsers raise errors of every type for bad bytes.
        raise ValueError(
            f"{path} is not {what}, or it is truncated or damaged "
            f"({type(error).__name__}: {str(error)[:300]})."
        ) from error


@contextlib.contextmanager
def read_arrays(
    path: str | os.PathLike[str], what: str, most_bytes: int
) -> Iterator[Mapping[str, np.ndarray]]:
    """The arrays of an .npz file, each read when it is asked for. Nothing is unpickled.

    Args:
        path: The file.
        what: What it should be, for errors: "a model saved by jaxnn".
        most_bytes: The most that all its entries together may unpack to.

    Raises:
        ValueError: If the file is damaged or too large, or lacks an array that is asked for.
    """
    with Path(path).expanduser().open("rb") as file:
        with damage_named(path, what):
            archive = zipfile.ZipFile(file)
            if (size := sum(entry.file_size for entry in archive.infolist())) > most_bytes:
                raise ValueError(f"it unpacks to {size:,} bytes, and the limit is {most_bytes:,}")
        try:
            yield _Arrays(archive, path, what)
        except KeyError:
            with damage_named(path, what):
                raise


class _Arrays(Mapping[str, np.ndarray]):
    def __init__(self, archive: zipfile.ZipFile, path: str | os.PathLike[str], what: str) -> None:
        self._archive, self._path, self._what = archive, path, what
        self._entries = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, name: str) -> np.ndarray:
        entry = self._entries[name]
        with damage_named(self._path, self._what), self._archive.open(entry) as file:
            # Other compressions, and the headers of later .npy versions, are read without bound.
            packing = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if not packing or np.lib.format.read_magic(file) != (1, 0):
                raise ValueError(f"{name} is not packed as NumPy packs it")
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            size = math.prod(shape) * dtype.itemsize
            if not dtype.itemsize or file.tell() + size != entry.file_size:
                raise ValueError(f"{name} does not hold the {shape} values that it declares")
            file.seek(0)
            return np.lib.format.read_array(file, allow_pickle=False)
