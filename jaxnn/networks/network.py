"""The one protocol that every network follows, and what is derived from it.

Callers hold examples as rows. Inside a network they are columns, as in the textbooks: a signal
is (size, ...), and a state carries the same trailing axes.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, TypeAlias, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxnn._checks import finite_array, whole_number
from jaxnn._engine.programs import jit_per_network
from jaxnn._numerics import Key, Params, as_key, default_float, float_type, same_structure
from jaxnn.initializers._lookup import InitializerLike, as_initializer
from jaxnn.initializers.initializer import Initializer
from jaxnn.transfer import Transfer

State: TypeAlias = Any
"""A pytree of arrays: what a network remembers from tick to tick. A static network has ()."""


class Network:
    """A frozen description of a network, equal to any other with the same content.

    To add a kind of your own, subclass this, give it `in_size` and `out_size`, and write `init`
    and `step`. A dynamic network also writes `initial_state`.

    Examples:
        >>> class Parabola(jaxnn.Network):
        ...     in_size = out_size = 1
        ...     def init(self, key, initializer=None):
        ...         return jnp.ones(1)
        ...     def step(self, params, state, x):
        ...         return state, params * x**2
        >>> print(Parabola().apply(jnp.array([2.0]), [[3.0]]))
        [[18.]]
    """

    in_size: int
    out_size: int

    feedthrough: ClassVar[bool] = True
    """False if the output does not depend on the present input, so that it can close a loop."""

    uses_inputs = False
    """Whether it starts from the training inputs under every initializer, as `Radial` does."""

    def init(self, key: Key, initializer: InitializerLike = None) -> Params:
        """Draw starting parameters."""
        raise NotImplementedError(f"{type(self).__name__} must define init(key, initializer).")

    def initial_state(self) -> State:
        """The state before the first tick, for one example. It is never trained."""
        return ()

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        """One tick for one example: `x` is (in,), and the result is (next state, (out,))."""
        raise NotImplementedError(f"{type(self).__name__} must define step(params, state, x).")

    def apply(self, params: Params, x: ArrayLike) -> Array:
        """The outputs of a static network: (..., in) -> (..., out). Compiled."""
        return _apply(self, params, _as_input(x))

    def simulate(
        self,
        params: Params,
        u: ArrayLike | None = None,
        *,
        state: State = None,
        steps: int | None = None,
    ) -> tuple[State, Array]:
        """Run through time: (..., T, in) -> (final state, (..., T, out)). Compiled.

        Args:
            params: The parameters.
            u: The input at each tick. Leading axes hold independent sequences.
            state: Continue from this state: one for all the sequences, or one for each.
            steps: Instead of `u`, run this many ticks with no input.
        """
        if (u is None) == (steps is None):
            raise ValueError("Pass either the inputs u, or steps= to run without any input.")
        if u is None:
            u = np.zeros((whole_number("steps", steps), self.in_size), np.float32)
        return _simulate(self, params, _as_input(u), state)

    def step_columns(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        """`step` for examples held as columns: `x` is (in, ...)."""
        if x.ndim > 1:
            return jax.vmap(self.step_columns, (None, -1, -1), -1)(params, state, x)
        state, y = self.step(params, state, x)
        if jnp.shape(y) != (self.out_size,):
            raise ValueError(
                f"{type(self).__name__}.step returned an output of shape {jnp.shape(y)}, but "
                f"out_size is {self.out_size}. Return a vector of that length."
            )
        return state, y

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        """Which outputs the inputs marked True reach within the same tick."""
        return np.full(self.out_size, self.feedthrough and inputs.any())

    def primitives(self) -> Iterator["Network"]:
        """The blocks that this network is assembled from, in the order of its parameters."""
        yield self

    @property
    def is_dynamic(self) -> bool:
        """Whether it has a state."""
        return bool(jax.tree.leaves(self.initial_state()))

    @property
    def parameter_count(self) -> int:
        """The number of trainable weights and biases."""
        return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(parameter_shapes(self)))

    @property
    def output_transfers(self) -> frozenset[Transfer]:
        """The transfer functions that its outputs come straight from, as far as is known."""
        return frozenset()

    def outline(self) -> list[str]:
        """The lines that describe it when printed."""
        return [f"{type(self).__name__} {self.in_size} -> {self.out_size}"]

    def __repr__(self) -> str:
        return "\n".join([*self.outline(), f"{self.parameter_count:,} parameters"])

    @property
    def _content(self) -> tuple[Any, ...]:
        return tuple(vars(self).items())

    def __eq__(self, other: Any) -> bool:
        return self is other or (type(self) is type(other) and self._content == other._content)

    def __hash__(self) -> int:
        try:
            return hash((type(self), self._content))
        except TypeError as error:
            raise TypeError(
                f"The attributes of {type(self).__name__} must be hashable, because compiled "
                "programs are looked up by them. Use tuples in place of lists and arrays."
            ) from error


@dataclass_transform(field_specifiers=(dataclasses.field,))
class Block(Network):
    """The base of jaxnn's own networks: frozen dataclasses whose `step` also takes columns.

    Subclasses have `in_size` and `out_size`, and write `draw` if they have parameters. In `step`,
    `x` is (in, ...), and the state carries the same trailing axes.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)

    def init(
        self, key: Key, initializer: InitializerLike = None, inputs: ArrayLike | None = None
    ) -> Params:
        """Draw starting parameters.

        Args:
            key: A JAX key or an integer.
            initializer: The rule for weights and biases; Glorot uniform by default.
            inputs: Training inputs, (rows, in), for an initializer or a layer that adapts to them.
        """
        rule = as_initializer(initializer)
        if inputs is not None:
            if not isinstance(inputs, jax.core.Tracer):
                inputs = finite_array("inputs", inputs)
            inputs = jnp.asarray(inputs, default_float())
            check_width("inputs", inputs, self, axes=("rows",))
            if rule.uses_inputs or self.uses_inputs:
                rule = rule.replace(inputs=inputs.reshape(math.prod(inputs.shape[:-1]), -1))
        return self.draw(as_key(key), rule)

    def draw(self, key: Array, initializer: Initializer) -> Params:
        """`init` once its arguments are checked. A block without parameters has ()."""
        return ()

    def step_columns(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        return self.step(params, state, x)

    @property
    def has_params(self) -> bool:
        """Whether anything in it is trained."""
        return type(self).draw is not Block.draw

    @property
    def _shapes(self) -> Mapping[str, tuple[int, ...]]:
        """For a primitive whose parameters are a dict, their shapes."""
        return {}

    def _normalize(self, **fields: Any) -> None:
        """Store checked fields from `__post_init__`, so that equal networks compare equal."""
        vars(self).update(fields)

    @functools.cached_property
    def _content(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @functools.cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> dict[str, Any]:
        # Hashes differ from one process to the next.
        return {name: value for name, value in vars(self).items() if name != "_hash"}


# These two define what a network computes. `_engine.forward` registers faster routes to the same.


@functools.singledispatch
def apply_rows(net: Network, params: Params, rows: Array) -> Array:
    """A static network's outputs, (rows, out), for the inputs (rows, in)."""
    _, y = net.step_columns(params, net.initial_state(), rows.T)
    return y.T


@functools.singledispatch
def scan_ticks(net: Network, params: Params, state: State, u: Array) -> tuple[State, Array]:
    """The last state and the outputs, (out, T, ...), from a step for each tick of (in, T, ...)."""
    state, y = lax.scan(functools.partial(net.step_columns, params), state, jnp.moveaxis(u, 1, 0))
    return state, jnp.moveaxis(y, 0, 1)


def check_network(name: str, net: Any) -> Network:
    """`net`, if it is a network."""
    if not isinstance(net, Network):
        raise TypeError(
            f"{name} must be a network such as jaxnn.mlp([2, 4, 1]) or a model's .net, "
            f"got {type(net).__name__}."
        )
    return net


def parameter_shapes(net: Network) -> Params:
    """The network's parameters as shapes, without drawing them."""
    return _parameter_shapes(net, default_float())


@functools.lru_cache(maxsize=256)
def _parameter_shapes(net: Network, precision: Any) -> Params:
    return jax.eval_shape(lambda: net.init(jax.random.key(0), as_initializer(None)))


def check_params(net: Network, params: Params) -> Params:
    """`params` as NumPy arrays of one floating type, if they are finite and fit `net`."""
    structure: Any
    wanted, structure = jax.tree.flatten_with_path(parameter_shapes(net))
    try:
        given = structure.flatten_up_to(tuple(params) if isinstance(params, list) else params)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"params does not fit this network, which takes {structure}. Draw it with net.init."
        ) from error
    leaves = [np.asarray(leaf) for leaf in given]
    for (path, shape), leaf in zip(wanted, leaves, strict=True):
        if leaf.shape != shape.shape:
            fault = f"has shape {leaf.shape}, but this network needs {shape.shape}."
        elif not np.isfinite(leaf).all():
            fault = "holds NaN or infinity. Draw fresh parameters with net.init."
        else:
            continue
        raise ValueError(f"params{jax.tree_util.keystr(path)} {fault}")
    dtype = float_type(leaves)
    return structure.unflatten([leaf.astype(dtype) for leaf in leaves])


def check_shapes(block: Block, params: Params, what: str = "params") -> Params:
    """A primitive's parameters as arrays, if they are a dict with the right shapes."""
    found: Any = type(params).__name__
    if isinstance(params, dict):
        params = {name: jnp.asarray(value) for name, value in params.items()}
        found = {name: value.shape for name, value in params.items()}
    if found != block._shapes:
        raise ValueError(f"{what} for {block.outline()[0]} must be {block._shapes}, got {found}.")
    return params


def state_columns(net: Network, state: State, batch: tuple[int, ...], dtype: Any) -> State:
    """A caller's state, or the initial one, with a column for each sequence of the batch."""

    def to_columns(initial: Any, given: Any) -> Array:
        shape, given = np.shape(initial), jnp.asarray(given, dtype)  # An integer would truncate.
        if given.shape == shape:
            one = given.reshape(shape + (1,) * len(batch))
            return jnp.broadcast_to(one, shape + batch)
        if given.shape == batch + shape:
            return jnp.moveaxis(given, range(len(batch)), range(-len(batch), 0))
        raise ValueError(
            f"state holds an array of shape {given.shape} where this network and batch need "
            f"{batch + shape}. Pass the state that simulate returned for the same sequences."
        )

    initial = net.initial_state()
    if state is not None and not same_structure(state, initial):
        raise ValueError("state does not fit this network. Build it like net.initial_state().")
    return jax.tree.map(to_columns, initial, initial if state is None else state)


def _as_input(x: Any) -> Any:
    if isinstance(x, np.ndarray | jax.Array):
        return x
    return np.asarray(x, float) if hasattr(x, "__array__") else jnp.asarray(x)


def check_width(name: str, x: Array, net: Network, axes: tuple[str, ...] = ()) -> None:
    """Refuse inputs that are not shaped (..., *axes, in)."""
    if x.ndim <= len(axes) or x.shape[-1] != net.in_size:
        layout = ", ".join(["...", *axes, str(net.in_size)])
        cure = f" Add the last axis with {name}[..., None]." if net.in_size == 1 else ""
        raise ValueError(f"{name} has shape {x.shape}, but this network takes ({layout}).{cure}")


@jit_per_network
def _apply(net: Network, params: Params, x: Array) -> Array:
    if net.is_dynamic:
        raise ValueError(
            "This network has a state, so its output depends on the past. Use "
            "net.simulate(params, u), with u shaped (..., T, in)."
        )
    check_width("x", x, net)
    rows = x.reshape(math.prod(x.shape[:-1]), net.in_size).astype(float_type(params, x))
    return apply_rows(net, params, rows).reshape(*x.shape[:-1], net.out_size)


@jit_per_network
def _simulate(net: Network, params: Params, u: Array, state: State) -> tuple[State, Array]:
    check_width("u", u, net, axes=("T",))
    batch, dtype = u.shape[:-2], float_type(params, u)
    columns = jnp.moveaxis(u, (-1, -2), (0, 1)).astype(dtype)
    state, y = scan_ticks(net, params, state_columns(net, state, batch, dtype), columns)
    leading, trailing = range(len(batch)), range(-len(batch), 0)
    state = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, trailing, leading), state)
    return state, jnp.moveaxis(y, (0, 1), (-1, -2))
