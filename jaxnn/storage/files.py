"""`save` and `load`: a model as an .npz archive of a JSON header and the parameters."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from jaxnn._files import damage_named, read_arrays, written_whole
from jaxnn.models.base import BaseModel
from jaxnn.networks.network import Network, check_network
from jaxnn.storage._kinds import NAMES
from jaxnn.storage._reading import Reader
from jaxnn.storage._writing import Writer, code_name, own_parts

FORMAT, NEWEST_VERSION = "jaxnn model", 3
MAX_INFLATION = 10  # `save` does not compress, but another tool may have.
_WHAT = "a model saved by jaxnn"


def save(model: BaseModel, path: str | os.PathLike[str]) -> None:
    """Write `model` to `path`. If that fails, a file already there stays whole.

    Your own functions and kinds of network are code, which a file does not hold. Such a model is
    saved too, and loads with `load(path, like=net)`.
    """
    if not isinstance(model, BaseModel) or type(model) not in NAMES:
        raise TypeError(
            f"save(model, path) takes one of jaxnn's models, got {type(model).__name__}. Wrap a "
            "network and its parameters as jaxnn.Model(net, params)."
        )
    writer = Writer()
    tree = writer.write(model)
    header = json.dumps({"format": FORMAT, "version": writer.version, "model": tree})
    try:
        Reader(writer.arrays, own_parts(model.net)).model(json.loads(header)["model"])
    except ValueError as error:
        raise ValueError(f"The model was not saved, because it would not load: {error}") from error
    with written_whole(path) as file:
        np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **writer.arrays)


def load(path: str | os.PathLike[str], like: Network | None = None) -> Any:
    """Read a model that `save` wrote. No code in the file is ever run.

    Args:
        path: The file.
        like: If the model holds functions or kinds of network of your own: the network as you
            built it, from which they are taken.
    """
    own = [] if like is None else own_parts(check_network("like", like))
    most_bytes = MAX_INFLATION * Path(path).expanduser().stat().st_size
    with read_arrays(path, _WHAT, most_bytes) as entries:
        arrays = dict(entries)
    with damage_named(path, _WHAT):
        header, wanted = _parsed(arrays["header"].tobytes())
    if header["version"] > NEWEST_VERSION:
        raise ValueError(
            f"{path} has format version {header['version']}, and this jaxnn reads up to version "
            f"{NEWEST_VERSION}. Upgrade jaxnn to open it."
        )
    for index, name in enumerate(wanted):
        if index >= len(own) or code_name(own[index]) != name:
            raise ValueError(
                f"The model in {path} uses your own {name!r}, which a file cannot hold. Build the "
                "same network again, and pass it: jaxnn.load(path, like=net)."
            )
    with damage_named(path, _WHAT):
        return Reader(arrays, own).model(header["model"])


def _parsed(text: bytes) -> tuple[dict[str, Any], list[str]]:
    """The header, and the names of the caller's own parts that it asks for."""
    wanted = []

    def note(node: dict[str, Any]) -> dict[str, Any]:
        if "own" in node:
            wanted.append(str(node["own"]))
        return node

    header = json.loads(text, object_hook=note)
    if header["format"] != FORMAT or type(header["version"]) is not int or header["version"] < 1:
        raise ValueError("its header names another format")
    return header, wanted
