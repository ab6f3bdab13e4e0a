"""Frozen dataclasses that are pytrees: the base of initializers, trainers, problems and models."""

import dataclasses
from collections.abc import Iterable
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np

from jaxnn._numerics import same_structure

STATIC = {"static": True}
"""Marks a field that shapes the compiled program, and so is no leaf: `field(metadata=STATIC)`."""

Fields = dict[str, Any]


@dataclass_transform(field_specifiers=(dataclasses.field,))
class Struct:
    """Subclasses are frozen dataclasses and pytrees, and are equal if their content is.

    Every field is a subtree unless it is `STATIC`. Checks belong in `__post_init__`, and must let
    traced leaves pass.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    _static: ClassVar[tuple[str, ...]]
    _subtrees: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        fields = dataclasses.fields(cls)
        cls._static = tuple(field.name for field in fields if field.metadata.get("static"))
        cls._subtrees = tuple(field.name for field in fields if field.name not in cls._static)

        def flatten(struct: Struct) -> tuple[Iterable[Any], Any]:
            subtrees, static = struct._split()
            # With the class among the static values, two classes with the same fields
            # never share a compiled program.
            return subtrees.values(), (cls, tuple(static.items()))

        def flatten_with_keys(struct: Struct) -> tuple[Iterable[Any], Any]:
            subtrees, static = flatten(struct)
            keys = map(jax.tree_util.GetAttrKey, cls._subtrees)
            return list(zip(keys, subtrees, strict=True)), static

        def unflatten(static: Any, subtrees: Iterable[Any]) -> Struct:
            return cls._join(dict(zip(cls._subtrees, subtrees, strict=True)), dict(static[1]))

        jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)

    def __post_init__(self) -> None:
        """Check the fields."""

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, and checked."""
        if unknown := changes.keys() - self.__dataclass_fields__.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}.")
        copy = self._unchecked(self.__getstate__() | changes)
        copy.__post_init__()
        return copy

    def _split(self) -> tuple[Fields, Fields]:
        """The subtrees, and the static values."""
        values = vars(self)
        return {k: values[k] for k in self._subtrees}, {k: values[k] for k in self._static}

    @classmethod
    def _join(cls, subtrees: Fields, static: Fields) -> Self:
        """The inverse of `_split`. JAX may put anything in the leaves, so nothing is checked."""
        return cls._unchecked(subtrees | static)

    @classmethod
    def _unchecked(cls, fields: Fields) -> Self:
        struct = object.__new__(cls)
        vars(struct).update(fields)
        return struct

    def __getstate__(self) -> Fields:
        """The fields, without anything cached beside them."""
        return {name: getattr(self, name) for name in self._subtrees + self._static}

    def __eq__(self, other: object) -> bool:
        leaves = jax.tree.leaves(self), jax.tree.leaves(other)
        return same_structure(self, other) and all(map(_equal, *leaves))

    def __hash__(self) -> int:
        return hash(type(self))  # The leaves may be arrays, which have no hash.

    def __repr__(self) -> str:
        shown = [f"{f.name}={getattr(self, f.name)!r}" for f in dataclasses.fields(self) if f.repr]
        return f"{type(self).__name__}({', '.join(shown)})"


def _equal(first: Any, second: Any) -> bool:
    return first is second or (
        np.shape(first) == np.shape(second) and bool(np.all(first == second))
    )
