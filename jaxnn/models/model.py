"""A network together with its parameters, scaling and column names."""

import functools
from dataclasses import field
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array

from jaxnn._data.columns import Columns
from jaxnn._data.tables import column_names
from jaxnn._numerics import Params, precision_of
from jaxnn._struct import STATIC, Struct
from jaxnn.models.rows import map_rows
from jaxnn.models.sensitivities import sensitivity_table
from jaxnn.networks.combinators import Chain
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Network, check_network, check_params
from jaxnn.networks.wiring import Rescale

if TYPE_CHECKING:
    import pandas as pd


class Model(Struct):
    """A network with its parameters: `Model(net, run.params)`. Its leaves are the parameters.

    `model(x)` goes through `jit`, `vmap` and `grad`. `model.predict(x)` takes data as you hold it,
    checks it, and returns NumPy float64. For a dynamic network, both read the rows as ticks.

    Attributes:
        net: The network, which works in scaled units.
        params: Its parameters.
        input_scaling: From the data's units to the network's; None for no change.
        output_scaling: From the network's units to the data's; None for no change.
        columns: The names and categories of the inputs; None for plain numbers.
        output_names: The names of the outputs, if they have any.
        summary: How it was fitted, in words.
        flat: The one output is returned without an axis of its own.
    """

    net: Network = field(metadata=STATIC)
    params: Params
    input_scaling: Rescale | None = field(default=None, kw_only=True, metadata=STATIC)
    output_scaling: Rescale | None = field(default=None, kw_only=True, metadata=STATIC)
    columns: Columns | None = field(default=None, kw_only=True, metadata=STATIC)
    output_names: tuple[Any, ...] | None = field(default=None, kw_only=True, metadata=STATIC)
    summary: str = field(default="", kw_only=True, metadata=STATIC)
    flat: bool = field(default=False, kw_only=True, metadata=STATIC)

    def __post_init__(self) -> None:
        check_network("net", self.net)
        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self.params)):
            vars(self)["params"] = self._checked_params()

    def __call__(self, x: Any) -> Array:
        """The outputs for numeric inputs, (..., in), in the data's units."""
        if column_names(x) is not None:
            x = self._columns.encode("x", x)
        if not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(x)):
            x = np.asarray(x)
        scaled = self.input_scaling is not None and isinstance(x, np.ndarray)
        if scaled and np.shape(x)[-1:] == (self.net.in_size,):
            # JAX would round float64 inputs before it could centre them.
            return self.replace(input_scaling=None)(self._scale_inputs(x))
        net, params = self.as_network()
        y = net.simulate(params, x)[1] if net.is_dynamic else net.apply(params, x)
        return y[..., 0] if self.flat else y

    def predict(self, x: Any) -> np.ndarray:
        """The outputs for each row of `x`: an array, nested lists or a data frame."""
        return self._shaped(self._outputs(self.net, self.network_inputs(x)))

    def predict_members(self, x: Any) -> np.ndarray:
        """Each member's outputs, on a leading axis. A single network is one member."""
        apart = (
            Ensemble(self.net.member, self.net.size, False)
            if isinstance(self.net, Ensemble)
            else self.net
        )
        return self._shaped(self._outputs(apart, self.network_inputs(x), by_member=True))

    def sensitivities(self, x: Any) -> "pd.DataFrame":
        """How much each output depends on each column, over the rows of `x`.

        Returns:
            A row for each output and column, the strongest first. "effect" is the root mean square
            change of the output, in its own units, for one standard deviation of the column,
            from the derivative. "slope" is the mean derivative itself. For a categorical column
            the effect is that of redrawing the category, and there is no slope. The "_spread"
            columns give the standard deviation over the members.
        """
        if self.net.is_dynamic:
            raise ValueError("sensitivities are defined for static models, and this has a state.")
        z = np.atleast_2d(self.network_inputs(x))
        if len(z) < 2:
            raise ValueError("Effects are measured over the spread of x. Pass more than one row.")
        after = tuple(block for block in self._after_network() if block is not None)
        gain = (
            np.ones(z.shape[1]) if self.input_scaling is None else np.array(self.input_scaling.gain)
        )
        with precision_of(params := self._checked_params()):
            members = self.net, params, after
            return sensitivity_table(*members, z, gain, self._columns, self._output_labels())

    def network_inputs(self, x: Any) -> np.ndarray:
        """`x` as `net` sees it: checked, encoded and scaled, in float64."""
        return self._scale_inputs(self._columns.encode("x", x))

    def as_network(self) -> tuple[Network, Params]:
        """One network in the data's units, with the scaling as fixed blocks, and its parameters."""
        blocks = [self.input_scaling, self.net, *self._after_network()]
        chain = Chain([block for block in blocks if block is not None])
        return chain, chain.join_params(
            [self.params if b is self.net else () for b in chain.blocks]
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}: {self.summary or self.net}"

    @property
    def _columns(self) -> Columns:
        return self.columns or Columns.numeric(self.net.in_size)

    def _output_labels(self) -> list[Any]:
        return list(self.output_names or range(self.net.out_size))

    def _after_network(self) -> list[Network | None]:
        return [self.output_scaling]

    def _scale_inputs(self, x: np.ndarray) -> np.ndarray:
        return x if self.input_scaling is None else self.input_scaling.on_host(x)

    def _shaped(self, y: np.ndarray) -> np.ndarray:
        return y[..., 0][()] if self.flat else y

    def _outputs(self, net: Network, z: np.ndarray, by_member: bool = False) -> np.ndarray:
        """What `net` makes of scaled inputs, in the data's units."""
        with precision_of(params := self._checked_params()):
            if net.is_dynamic:
                y = np.asarray(net.simulate(params, np.atleast_2d(z))[1], np.float64)
            else:
                y = map_rows(functools.partial(net.apply, params), np.atleast_2d(z))
        if not np.isfinite(y).all():
            raise FloatingPointError(
                f"The output overflows at row {np.argmin(np.isfinite(y).all(axis=1))}. Check "
                "that the inputs there are in the units of the training data."
            )
        y = y.reshape(*z.shape[:-1], net.out_size)
        if by_member:
            y = np.moveaxis(y.reshape(*z.shape[:-1], -1, self.net.out_size), -2, 0)
        return y if self.output_scaling is None else self.output_scaling.on_host(y)

    def _checked_params(self) -> Params:
        """The parameters as they are now. Callers may edit them, so nothing keeps a copy."""
        leaves = jax.tree.leaves(self.params)
        with jax.enable_x64(any(getattr(leaf, "dtype", None) == np.float64 for leaf in leaves)):
            return check_params(self.net, self.params)
