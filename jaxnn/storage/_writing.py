"""From a model to JSON, where a list is a tuple, and an object's one key says what it is."""

from typing import Any

import jax
import numpy as np

from jaxnn.networks.network import Network
from jaxnn.storage._kinds import FORMAT_OF_FIELD, FORMAT_OF_KIND, NAMES, fields_of
from jaxnn.storage._labels import label_kinds
from jaxnn.transfer import Transfer


class Writer:
    """Collects the `arrays` that the JSON refers to, and the oldest `version` that can hold it."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self.version = 1

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if hasattr(value, "__array__"):
            self.arrays[name := f"array{len(self.arrays)}"] = np.asarray(value)
            return {"array": name}
        if type(value) is tuple:
            return [self.write(item) for item in value]
        if _is_code(value):
            return {"own": code_name(value)}
        if isinstance(value, Transfer):
            return {"transfer": [value.name, *value.constants]}
        if type(value) not in NAMES:
            raise TypeError(f"A file cannot hold {value!r}. Use text, numbers or tuples of them.")
        self.version = max(self.version, FORMAT_OF_KIND.get(NAMES[type(value)], 1))
        fields = {field: self._field(field, each) for field, each in fields_of(value).items()}
        return {"object": [NAMES[type(value)], fields]}

    def _field(self, field: str, value: Any) -> Any:
        self.version = max(self.version, FORMAT_OF_FIELD.get(field, 1))
        if field == "params":
            return self.write(tuple(jax.tree.leaves(value)))  # The network knows their tree.
        if field in ("output_names", "names", "categories") and value is not None:
            return self._label(tuple(value))
        return self.write(value)

    def _label(self, label: Any) -> Any:
        if isinstance(label, np.generic) and label.dtype.kind not in "mM":
            label = label.item()
        if label is None or isinstance(label, str | int | float):
            return label
        if isinstance(label, tuple):
            return [self._label(part) for part in label]
        for name, kind in label_kinds().items():
            if type(label) is kind.type:
                self.version = max(self.version, 2)
                return {"label": [name, *self._label(kind.parts(label))]}
        return str(label)  # Its class is the caller's code.


def code_name(value: Any) -> str:
    """The name by which a file asks for a function or a network of the caller's own."""
    if isinstance(value, Network):
        return f"{type(value).__name__} {value.in_size} -> {value.out_size}"
    return str(getattr(value, "name", getattr(value, "__name__", type(value).__name__)))


def own_parts(value: Any) -> list[Any]:
    """The caller's own functions and networks within `value`, in the order they are saved."""
    if _is_code(value):
        return [value]
    parts = tuple(fields_of(value).values()) if type(value) in NAMES else value
    return [own for part in parts for own in own_parts(part)] if isinstance(parts, tuple) else []


def _is_code(value: Any) -> bool:
    if isinstance(value, Transfer):
        return not value.is_built_in
    return (isinstance(value, Network) or callable(value)) and type(value) not in NAMES
