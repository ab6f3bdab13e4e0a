"""Frozen records that JAX can trace: the base of initializers, trainers, problems and models."""

import dataclasses
from enum import Enum
from numbers import Number
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np

STATIC = {"static": True}
"""Field metadata for a value that shapes the compiled program, and so is not a leaf."""


@dataclass_transform(field_specifiers=(dataclasses.field,))
class Record:
    """Subclasses are frozen dataclasses and pytrees.

    Every field is a subtree unless it is declared with `field(metadata=STATIC)`.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        fields = dataclasses.fields(cls)
        fixed = [f.name for f in fields if f.metadata.get("static")]
        traced = [f.name for f in fields if f.name not in fixed]

        def flatten(record: Record) -> tuple[list[Any], tuple[Any, ...]]:
            values = vars(record)
            subtrees = [values[name] for name in traced]
            if not cls._traces_numbers():
                subtrees = jax.tree.map(_Constant.wrap, subtrees, is_leaf=_is_whole)
            # With the class among the static values, two classes with the same fields
            # never share a compiled program.
            return subtrees, (cls, *(values[name] for name in fixed))

        def unflatten(static: tuple[Any, ...], subtrees: Any) -> Record:
            if not cls._traces_numbers():
                subtrees = jax.tree.map(_Constant.unwrap, subtrees, is_leaf=_is_whole)
            # JAX rebuilds records around tracers, which the checks in __post_init__ must not see.
            record = object.__new__(cls)
            vars(record).update(zip(fixed + traced, (*static[1:], *subtrees), strict=True))
            return record

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    @classmethod
    def _traces_numbers(cls) -> bool:
        """If not, only arrays are leaves, and each other value gets a program of its own."""
        return True

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        values = self.__getstate__()
        if unknown := changes.keys() - values.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}.")
        record = object.__new__(type(self))
        vars(record).update(values | changes)
        return record

    def __getstate__(self) -> dict[str, Any]:
        """The fields, without anything cached beside them."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}

    def __repr__(self) -> str:
        shown = [f"{f.name}={getattr(self, f.name)!r}" for f in dataclasses.fields(self) if f.repr]
        return f"{type(self).__name__}({', '.join(shown)})"


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Constant:
    value: object
    kind: type  # 1, 1.0 and True are equal, but do not compute alike.

    @staticmethod
    def wrap(leaf: object) -> object:
        plain = isinstance(leaf, Number | str | Enum | np.generic) or callable(leaf)
        return _Constant(leaf, type(leaf)) if plain and not isinstance(leaf, Record) else leaf

    @staticmethod
    def unwrap(leaf: object) -> object:
        return leaf.value if isinstance(leaf, _Constant) else leaf


def _is_whole(node: object) -> bool:
    return isinstance(node, Record | _Constant)
