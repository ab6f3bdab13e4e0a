"""What static and dynamic models share: the fields, the pytree, and `model(x)`.

Models of one shape share a compiled program, because nothing that depends on their training data
is part of the tree's structure: the scaling travels as leaves, and the findings as `_Findings`.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn._data.columns import Columns
from jaxnn._data.tables import Table, column_names
from jaxnn._engine.devices import chosen_device
from jaxnn._engine.programs import jit_per_network
from jaxnn._numerics import Params, default_float, float_type, precision_of
from jaxnn._struct import STATIC, Fields, Struct
from jaxnn.networks.combinators import Chain
from jaxnn.networks.network import Network, check_network, check_params, check_width
from jaxnn.networks.repair import Repair
from jaxnn.networks.wiring import Rescale

FINDING = {"static": True, "finding": True}
"""Marks a field that says how well the present weights do, and that no program depends on."""

_SCALINGS = ("input_scaling", "output_scaling")


class BaseModel(Struct):
    """A network with its parameters, scaling and names: the base of `Model` and `DynamicModel`.

    It is a pytree. Its leaves are the parameters and the scaling, which has no gradient. A copy
    whose leaves were traced, stacked or changed has no summary and no held-out errors;
    `model.replace(params=...)` keeps them.

    Attributes:
        net: The network, which works in scaled units.
        params: Its parameters.
        input_scaling: From the data's units to the network's; None for no change.
        repair: What happens to wild and missing values between that and the network.
        output_scaling: From the network's units to the data's; None for no change.
        columns: The names and categories of the inputs; None for plain numbers.
        output_names: The names of the outputs, if they have any.
        summary: How it was fitted, in words.
        flat: The one output is returned without an axis of its own.
    """

    net: Network = field(metadata=STATIC)
    params: Params
    input_scaling: Rescale | None = field(default=None, kw_only=True)
    repair: Repair | None = field(default=None, kw_only=True, metadata=STATIC)
    output_scaling: Rescale | None = field(default=None, kw_only=True)
    columns: Columns | None = field(default=None, kw_only=True, metadata=STATIC)
    output_names: tuple[Hashable, ...] | None = field(default=None, kw_only=True, metadata=STATIC)
    summary: str = field(default="", kw_only=True, metadata=FINDING)
    flat: bool = field(default=False, kw_only=True, metadata=STATIC)

    def __post_init__(self) -> None:
        check_network("net", self.net)
        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self.params)):
            vars(self)["params"] = self._checked_params()

    def __call__(self, x: Table) -> Array:
        """The outputs for numeric inputs, (..., in), under `jit`, `vmap` and `grad` too."""
        if column_names(x) is not None:
            x = self._encoded(x)
        on_host = not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(x))
        rows: Any = np.asarray(x) if on_host else jnp.asarray(x)
        check_width("x", rows, self.repair or self.net, axes=("T",) if self.net.is_dynamic else ())
        # JAX would round float64 inputs before it could centre them.
        before, rounded_off = self.input_scaling, 0.0
        if on_host and isinstance(before, Rescale):
            rows, before = before.on_host(rows), None
        elif on_host and before is not None:
            rounded_off = rows - rows.astype(default_float())
        scalings = _as_leaf(before), _as_leaf(self.output_scaling)
        program = self.repair, self.net, self._after_scaling, self.flat
        return _call(program, self.params, scalings, rows, rounded_off)

    def network_inputs(self, x: Table) -> np.ndarray:
        """`x` as `net` sees it: checked, encoded, scaled and repaired, in float64."""
        return self._for_network(self._encoded(x))

    def as_network(self) -> tuple[Network, Params]:
        """One network in the data's units, with the scaling as fixed blocks, and its parameters."""
        before, after = fixed_scaling(self.input_scaling), fixed_scaling(self.output_scaling)
        chain = Chain([*filter(None, [before, self.repair, self.net, after]), *self._after_scaling])
        shares = [self.params if block is self.net else () for block in chain.blocks]
        return chain, chain.join_params(shares)

    def __repr__(self) -> str:
        return f"{type(self).__name__}: {self.summary or self.net}"

    def __eq__(self, other: Any) -> bool:
        return super().__eq__(other) and self._findings == other._findings

    __hash__ = Struct.__hash__

    def _split(self) -> tuple[Fields, Fields]:
        subtrees, static = super()._split()
        subtrees |= {name: _as_leaf(subtrees[name]) for name in _SCALINGS}
        findings, leaves = self._findings, jax.tree.leaves(subtrees)
        kept = any(findings.values()) and all(map(_is_concrete, leaves))
        static |= {name: self.__dataclass_fields__[name].default for name in findings}
        return subtrees, static | {"findings": _Findings(findings, leaves) if kept else _Findings()}

    @classmethod
    def _join(cls, subtrees: Fields, static: Fields) -> Self:
        findings = static.pop("findings").about(jax.tree.leaves(subtrees))
        scalings = {name: _from_leaf(subtrees[name]) for name in _SCALINGS}
        return super()._join(subtrees | scalings, static | findings)

    @property
    def _findings(self) -> Fields:
        fields = self.__dataclass_fields__.values()
        return {each.name: vars(self)[each.name] for each in fields if "finding" in each.metadata}

    @property
    def _columns(self) -> Columns:
        return self.columns or Columns.numeric((self.repair or self.net).in_size)

    def _encoded(self, x: Table) -> np.ndarray:
        scaling = self.input_scaling
        return self._columns.encode("x", x, scaling.offset if isinstance(scaling, Rescale) else 0)

    def _for_network(self, encoded: np.ndarray) -> np.ndarray:
        scaled = _on_host(self.input_scaling, encoded)
        return self.repair.on_host(scaled) if self.repair else scaled

    @property
    def _after_scaling(self) -> tuple[Network, ...]:
        """Fixed blocks that `model(x)` ends with."""
        return ()

    def _shaped(self, y: np.ndarray) -> np.ndarray:
        return y[..., 0][()] if self.flat else y

    def _answer(self, y: np.ndarray) -> np.ndarray:
        """The network's outputs in the data's units and shape."""
        return self._shaped(_on_host(self.output_scaling, y))

    def _checked_params(self) -> Params:
        leaves = jax.tree.leaves(self.params)
        with jax.enable_x64(any(getattr(leaf, "dtype", None) == np.float64 for leaf in leaves)):
            return check_params(self.net, self.params)

    def _device_params(self) -> Params:
        """The parameters as they are now. Callers may edit them, so a kept copy is compared."""
        leaves = map(np.asarray, jax.tree.leaves(self.params))
        content = chosen_device(), [(leaf.dtype, leaf.shape, leaf.tobytes()) for leaf in leaves]
        kept = vars(self).get("_kept")
        if kept is None or kept[0] != content:
            with precision_of(params := self._checked_params()), jax.ensure_compile_time_eval():
                kept = vars(self)["_kept"] = content, jax.device_put(params)
        return kept[1]


@dataclass(frozen=True)
class _Findings:
    """A model's findings, within its tree's structure. All of these are equal.

    So JAX's caches may hand back another model's, and only the same leaves get them again.
    """

    fields: Fields = field(default_factory=dict, compare=False, repr=False)
    leaves: list[Any] = field(default_factory=list, compare=False, repr=False)

    def about(self, leaves: list[Any]) -> Fields:
        comparable = 0 < len(leaves) == len(self.leaves) and all(map(_is_concrete, leaves))
        return self.fields if comparable and all(map(_alike, leaves, self.leaves)) else {}


def _is_concrete(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | Array) and not isinstance(leaf, jax.core.Tracer)


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Equal but for the rounding to float32 on the way to a device."""
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-6, atol=1e-37)


def _as_leaf(scaling: Any) -> Any:
    """Offset, gain and shift, each as three terms that float32 holds exactly: (4, 3, channels).

    Last comes a divisor of 1. Weight decay shrinks it with the terms, and so has no effect.
    """
    if not isinstance(scaling, Rescale):
        return scaling
    rest, terms = np.array([scaling.offset, scaling.gain, scaling.shift]), []
    for _ in range(3):
        digits, exponent = np.frexp(rest)
        terms.append(np.ldexp(digits.astype(np.float32).astype(float), exponent))
        rest = rest - terms[-1]
    return np.stack([*terms, np.ones_like(rest)])


def _from_leaf(leaf: Any) -> Any:
    """The scaling again. A leaf that is traced, stacked or no number at all stays as it is."""
    whole = _is_concrete(leaf) and leaf.ndim == 3 and leaf.shape[:2] == (4, 3)
    if whole and np.isfinite(terms := np.asarray(leaf, float)).all() and terms[3].all():
        return Rescale(*terms[:3].sum(axis=0) / terms[3])
    return leaf


def fixed_scaling(scaling: Rescale | None) -> Rescale | None:
    """A model's `scaling`, for work in NumPy."""
    if not isinstance(scaling, Rescale | None):
        raise TypeError("This model is traced or stacked, so only model(x) works. Call that.")
    return scaling


def _on_host(scaling: Rescale | None, rows: np.ndarray) -> np.ndarray:
    return fixed.on_host(rows) if (fixed := fixed_scaling(scaling)) else rows


@jit_per_network
def _call(
    program: tuple[Repair | None, Network, tuple[Network, ...], bool],
    params: Params,
    scalings: tuple[Array | None, Array | None],
    x: Array,
    rounded_off: Any,
) -> Array:
    repair, net, last_blocks, flat = program
    z = _rescaled(scalings[0], x.astype(float_type(params, x)), rounded_off)
    z = repair.apply((), z) if repair else z
    y = net.simulate(params, z)[1] if net.is_dynamic else net.apply(params, z)
    y = _rescaled(scalings[1], y)
    for block in last_blocks:
        y = block.apply((), y)
    return y[..., 0] if flat else y


def _rescaled(leaf: Array | None, x: Array, rounded_off: Any = 0.0) -> Array:
    """What `Rescale.step` computes, from a leaf, for the rows x + `rounded_off`."""
    if leaf is None:
        return x
    leaf = lax.stop_gradient(leaf).astype(x.dtype).reshape(4, 3, *(1,) * (x.ndim - 1), -1)
    terms = leaf[:3] / leaf[3:]
    offset, (_, gain, shift) = terms[:, 0], terms.sum(axis=0)
    centred = lax.optimization_barrier(x - offset[0])
    return (centred + (rounded_off - offset[1] - offset[2])) * gain + shift
