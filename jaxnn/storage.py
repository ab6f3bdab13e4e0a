"""Save a model as one file, and load it again. docs/file-format.md describes the format."""

import dataclasses
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxnn import transfer
from jaxnn.files import written_whole
from jaxnn.models.columns import Columns
from jaxnn.models.intervals import ErrorSample
from jaxnn.models.model import Model
from jaxnn.networks.protocol import Block, Network, check_network, parameter_shapes
from jaxnn.transfer import Transfer

FORMAT, VERSION = "jaxnn model", 1


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write `model` to `path`. If that fails, a file already there stays whole.

    Your own functions and kinds of network are code, which a file does not hold. Such a model is
    saved too, and loads with `load(path, like=net)`.
    """
    if not isinstance(model, Model) or type(model).__name__ not in _own_classes():
        raise TypeError(
            f"save(model, path) takes one of jaxnn's models, got {type(model).__name__}. Wrap a "
            "network and its parameters as jaxnn.Model(net, params)."
        )
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "model": _encode(model, arrays)}
    with written_whole(path) as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def load(path: str | os.PathLike[str], like: Network | None = None) -> Any:
    """Read a model that `save` wrote. No code in the file is ever run.

    Args:
        path: The file.
        like: If the model holds functions or kinds of network of your own: the network as you
            built it, from which they are taken.
    """
    with Path(path).expanduser().open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            header = json.loads(arrays["header"].tobytes())
            known = header["format"] == FORMAT and isinstance(header["version"], int)
        except (
            zipfile.BadZipFile,
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
            EOFError,
            OSError,
        ):
            known = False
    if not known:
        raise ValueError(f"{path} is not a model saved by jaxnn, or it is truncated or damaged.")
    if header["version"] > VERSION:
        raise ValueError(
            f"{path} has format version {header['version']}, and this jaxnn reads up to version "
            f"{VERSION}. Upgrade jaxnn to open it."
        )
    own = [] if like is None else _own_parts(check_network("like", like))
    try:
        return _decode(header["model"], arrays, own)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or was saved by a newer jaxnn: {error!r}.") from error


def _own_classes() -> dict[str, type]:
    """The classes that a file may name."""
    found: list[type] = [Columns, ErrorSample]
    pending: list[type] = [Block, Model]
    while pending:
        found.append(kind := pending.pop())
        pending += kind.__subclasses__()
    return {kind.__name__: kind for kind in found if kind.__module__.startswith("jaxnn.")}


def _is_built_in(value: Any) -> bool:
    if isinstance(value, Transfer):
        return value.is_built_in
    return _own_classes().get(type(value).__name__) is type(value)


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _is_code(value: Any) -> bool:
    return (isinstance(value, Network) or callable(value)) and not _is_built_in(value)


def _code_name(value: Any) -> str:
    if isinstance(value, Network):
        return f"{type(value).__name__} {value.in_size} -> {value.out_size}"
    return str(getattr(value, "name", getattr(value, "__name__", type(value).__name__)))


def _own_parts(value: Any) -> list[Any]:
    """The caller's own functions and networks within `value`, in the order they are saved."""
    if _is_code(value):
        return [value]
    parts = _fields(value).values() if isinstance(value, Block) else value
    nested = isinstance(value, Block | tuple)
    return [own for part in parts for own in _own_parts(part)] if nested else []


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """`value` as JSON, where a list is a tuple, and an object's one key says what it is."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "__array__"):
        arrays[name := f"array{len(arrays)}"] = np.asarray(value)
        return {"array": name}
    if type(value) is tuple:
        return [_encode(item, arrays) for item in value]
    if _is_code(value):
        return {"own": _code_name(value)}
    if isinstance(value, Transfer):
        return {"transfer": [value.name, *value.constants]}
    if _is_built_in(value):
        fields = _fields(value)
        if isinstance(value, Model):
            fields["params"] = tuple(jax.tree.leaves(value.params))  # The network knows their tree.
        encoded = {name: _encode(each, arrays) for name, each in fields.items()}
        return {"object": [type(value).__name__, encoded]}
    raise TypeError(f"A file cannot hold {value!r}. Use text or numbers for names and labels.")


def _decode(node: Any, arrays: dict[str, Any], own: list[Any]) -> Any:
    if isinstance(node, list):
        return tuple(_decode(item, arrays, own) for item in node)
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag == "array":
        return arrays[content]
    if tag == "transfer":
        return transfer.built_in(*content)
    if tag == "own":
        if not own or _code_name(own[0]) != content:
            raise ValueError(
                f"This model uses your own {content!r}, which a file cannot hold. Build the same "
                "network again, and pass it: jaxnn.load(path, like=net)."
            )
        return own.pop(0)
    name, fields = content
    kind = _own_classes()[name]
    values = {field: _decode(each, arrays, own) for field, each in fields.items()}
    if issubclass(kind, Model):
        values["params"] = jax.tree.unflatten(
            jax.tree.structure(parameter_shapes(values["net"])), values["params"]
        )
    return kind(**values)
