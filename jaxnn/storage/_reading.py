"""From JSON that cannot be trusted to a model, within limits.

A block is measured as soon as it is built, which allocates nothing in proportion to its sizes.
Only then may the block around it work with it.
"""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxnn import transfer
from jaxnn._checks import positive_number
from jaxnn._data.columns import Columns
from jaxnn.models._intervals import ErrorSample
from jaxnn.models._spread import Spread
from jaxnn.models.base import BaseModel
from jaxnn.networks._composite import Composite
from jaxnn.networks._simulator import Simulator, steered
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Network, parameter_shapes
from jaxnn.networks.repair import Repair
from jaxnn.networks.wiring import Rescale
from jaxnn.storage._kinds import FORMAT_OF_FIELD, KINDS
from jaxnn.storage._labels import label_kinds

MAX_BLOCKS = 10_000
MAX_DEPTH = 100
MAX_PORTS = 10_000_000
MAX_STATES = 10_000_000

# The fields that no constructor checks.
_TYPES: dict[str, Any] = {
    "net": Network,
    "input_scaling": Rescale | None,
    "output_scaling": Rescale | None,
    "columns": Columns | None,
    "output_names": tuple | np.ndarray | None,
    "names": tuple | np.ndarray | None,
    "categories": tuple,
    "errors": ErrorSample | tuple | None,
    "sizes": tuple,
    "usual": tuple,
    "past_length": int,
    "primed": bool,
    "sample_time": str,
    "repair": Repair,
    "spread": Spread,
    **dict.fromkeys(["gaps", "empty", "dates", "spellings"], tuple),
    **dict.fromkeys(["curves", "never_negative", "ranges"], tuple),
}


class Reader:
    """Builds one model from a file's `arrays` and the caller's `own` parts, using each once."""

    def __init__(self, arrays: Mapping[str, np.ndarray], own: list[Any]) -> None:
        self._arrays, self._own = dict(arrays), iter(own)
        self._blocks = self._ports = self._states = 0
        self._reach = 1e30  # Outside a dynamic model, the median of format 1 had no bound.

    def model(self, node: Any) -> BaseModel:
        if not isinstance(model := self._read(node, 0), BaseModel):
            raise ValueError("It holds no model.")
        return model

    def _read(self, node: Any, depth: int) -> Any:
        if isinstance(node, list):
            return tuple(self._read(item, depth) for item in node)
        if not isinstance(node, dict):
            return node
        match list(node.items()):
            case [("array", name)]:
                return self._arrays.pop(name)
            case [("own", _)]:
                return next(self._own)
            case [("transfer", [name, *constants])]:
                pairs = zip(constants, transfer.BY_NAME[name].constants, strict=True)
                return transfer.built_in(name, *(positive_number(name, c) for c, _ in pairs))
            case [("label", [name, *parts])]:
                return label_kinds()[name].build(*self._read(parts, depth))
            # Format 1 kept the reach in the model, and the members unsteered before a "Median".
            case [("object", ["DynamicModel", fields])] if "reach" in fields:
                self._reach, fields["primed"] = fields.pop("reach"), False
                return self._object("DynamicModel", fields, depth)
            case [("object", ["Chain", {"blocks": [first, {"object": ["Median", _]}]}])]:
                old = self._read(first, depth + 1)
                return Simulator.of(Ensemble(steered(old.member), old.size, False), self._reach)
            case [("object", [name, fields])]:
                return self._object(name, fields, depth)
        raise ValueError(f"The tag {list(node)} is unknown or malformed.")

    def _object(self, name: str, fields: dict[str, Any], depth: int) -> Any:
        kind, attributes = KINDS[name]
        _within(depth, MAX_DEPTH, "levels of blocks within blocks")
        if not attributes.keys() - FORMAT_OF_FIELD.keys() <= fields.keys() <= attributes.keys():
            raise ValueError(f"{name} has the fields {list(fields)}, not {list(attributes)}.")
        states_before = self._states
        values = {field: self._read(each, depth + 1) for field, each in fields.items()}
        for field, value in values.items():
            crossed = kind is Rescale and np.ndim(value) > 1  # It would broadcast to a square.
            if crossed or not isinstance(value, _TYPES.get(field, object)):
                raise ValueError(f"The {field} of a {name} cannot be this {type(value).__name__}.")
        if "params" in values:
            structure: Any = jax.tree.structure(parameter_shapes(values["net"]))
            if len(values["params"]) != structure.num_leaves:
                raise ValueError(f"params must hold {structure.num_leaves} arrays.")
            values["params"] = structure.unflatten(values["params"])
        built = kind(**{attributes[field]: value for field, value in values.items()})
        if isinstance(built, Network):
            self._measure(built, inner_states=self._states - states_before)
        return built

    def _measure(self, block: Network, inner_states: int) -> None:
        self._blocks += 1
        self._ports += block.in_size + block.out_size
        _within(self._blocks, MAX_BLOCKS, "blocks")
        _within(self._ports, MAX_PORTS, "inputs and outputs in all its blocks")
        if isinstance(block, Ensemble):
            self._states += (block.size - 1) * max(inner_states, 1)
        elif not isinstance(block, Composite):
            self._states += sum(np.size(leaf) for leaf in jax.tree.leaves(block.initial_state()))
        _within(self._states, MAX_STATES, "members and numbers in its state")


def _within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"It has more than {limit:,} {what}, which is the limit for a file.")
