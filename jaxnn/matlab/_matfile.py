"""Find a `network` in a .mat file, and turn MATLAB's arrays into Python values."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io
import scipy.sparse
from scipy.io.matlab import mat_struct, matfile_version

from jaxnn._files import damage_named

_COMPRESSED = 15


def read_network(path: str | os.PathLike[str], name: str | None) -> Any:
    """The network called `name`, or the file's only one, as a struct."""
    variables = _variables(path)
    with damage_named(path, "a .mat file"):
        networks = dict(found for key, value in variables.items() for found in _find(key, value))
    if not networks:
        raise ValueError(
            f"{path} holds no shallow `network` object; its variables are {list(variables)}. In "
            "MATLAB, run s = struct(net); save('net.mat', 's', '-v7'). A dlnetwork, a "
            "SeriesNetwork or a model from fitrnet or fitcnet cannot be imported."
        )
    if name is None and len(networks) == 1:
        return next(iter(networks.values()))
    if name is None or name not in networks:
        problem = "several networks" if name is None else f"no network named {name!r}"
        raise ValueError(f"{path} holds {problem}. Pass name= one of: {', '.join(networks)}.")
    return networks[name]


def _variables(path: str | os.PathLike[str]) -> dict[str, Any]:
    with Path(path).expanduser().open("rb") as file:
        try:
            if (version := matfile_version(file)[0]) == 1:
                _verify_checksums(file)
            is_hdf5 = version == 2
            variables = {} if is_hdf5 else scipy.io.loadmat(file, struct_as_record=False)
        except Exception as error:  # SciPy raises errors of every type for bad bytes.
            raise ValueError(
                f"{path} is damaged or is not a .mat file ({error}). In MATLAB, save it with "
                "save('net.mat', 'net', '-v7')."
            ) from error
    if is_hdf5:
        raise ValueError(
            f"{path} is a v7.3 file, which cannot be read. In MATLAB, load it and save it again "
            "with save('net.mat', 'net', '-v7')."
        )
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _verify_checksums(file: IO[bytes]) -> None:
    """SciPy parses a large variable before it reaches the checksum, and bad bytes can crash it."""
    file.seek(126)
    word = "<u4" if file.read(2) == b"IM" else ">u4"
    while tag := file.read(8):
        kind, size = np.frombuffer(tag, word).tolist()
        end, stream = file.tell() + size, zlib.decompressobj()
        while kind == _COMPRESSED and (part := file.read(min(2**14, end - file.tell()))):
            stream.decompress(part)
        file.seek(end)


def _find(place: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The networks in a variable, also within structs and cells, under MATLAB's names for them."""
    if isinstance(value, mat_struct):
        fields = {name: each for name, each in vars(value).items() if not name.startswith("_")}
        if {"IW", "LW", "layers"} <= fields.keys():
            yield place, value
        else:
            for name, each in fields.items():
                yield from _find(f"{place}.{name}", each)
    elif isinstance(value, np.ndarray) and value.dtype == object:
        for number, each in enumerate(value.ravel(order="F"), 1):
            struct_index = "" if value.size == 1 else f"({number})"
            index = struct_index if isinstance(each, mat_struct) else f"{{{number}}}"
            yield from _find(place + index, each)


def struct(value: Any) -> Any:
    """The struct in a cell, or None if the cell is empty."""
    while isinstance(value, np.ndarray):
        value = value.flat[0] if value.size else None
    return value


def cells(owner: Any, field: str) -> list[Any]:
    """The entries of a row or column of cells; none if the field is absent."""
    return list(np.ravel(getattr(owner, field, [])))


def text(value: Any) -> str:
    """A MATLAB string."""
    return "".join(np.ravel(value))


def matrix(value: Any) -> np.ndarray:
    """Numbers as float64. The file stores whole numbers as small integers, which would wrap."""
    return np.asarray(value.toarray() if scipy.sparse.issparse(value) else value, np.float64)


def numbers(owner: Any, field: str) -> np.ndarray:
    """A numeric field as a vector; empty if it is absent."""
    return matrix(getattr(owner, field, [])).ravel()
