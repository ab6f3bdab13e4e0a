"""A network's starting parameters under many keys, with what the initializer said of each layer."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._numerics import Key, Params, as_key, default_float
from jaxnn._struct import STATIC
from jaxnn.initializers.initializer import Claims, Initializer, Layer
from jaxnn.networks._composite import has_params
from jaxnn.networks.combinators import Chain
from jaxnn.networks.layers import Dense
from jaxnn.networks.network import Network
from jaxnn.properties._census import take_census
from jaxnn.properties._signals import Signals, measure_signals
from jaxnn.training._draws import member_key, refuse_other_randomness

SEEDS = 256
PROBES = 32
_BYTES_KEPT = 2**28
_CURE = (
    "train_many compiles draw, so it must treat its key, self.inputs and fields that hold arrays "
    "with jax.numpy alone. To branch on a field, make it a number, text, a function or a tuple "
    "of them."
)


@dataclass(frozen=True, eq=False)
class LayerDraws:
    """One layer as the initializer returned it, with a leading axis of keys.

    Attributes:
        claims: What the initializer declares for the "weight" and for the "bias".
        adapted: The initializer looked at the layer's inputs.
        again: Draws this layer once more from the same keys.
    """

    layer: Layer
    weight: np.ndarray
    bias: np.ndarray
    claims: dict[str, Claims]
    adapted: bool
    again: Callable[[], "LayerDraws"]

    @property
    def well_formed(self) -> bool:
        """Whether the shapes are the layer's."""
        return _fits(self.layer, self.weight.shape[1:], self.bias.shape[1:])


@dataclass(frozen=True, eq=False)
class ArrayDraws:
    """One array of the parameters of a block that is no `Dense`, with a leading axis of keys.

    Attributes:
        reached: The initializer's weights have a say in it.
        again: Draws it once more from the same keys.
    """

    name: str
    values: np.ndarray
    reached: bool
    again: Callable[[], "ArrayDraws"]


@dataclass(frozen=True, eq=False)
class Draws:
    """A network under many keys.

    Attributes:
        x: The inputs, (rows, in). A dynamic network reads the rows as ticks.
        params: The parameters, with a leading axis of keys; None if they could not be drawn.
        error: What the initializer raised, or would raise in `train_many`.
    """

    net: Network
    x: np.ndarray
    seeds: int
    layers: list[LayerDraws]
    params: Params
    error: str = ""
    arrays: list[ArrayDraws] = field(default_factory=list)

    @property
    def limits(self) -> list[str]:
        """The parts of the network that some properties cannot see, in sentences."""
        closed = dict.fromkeys(p.outline()[0] for p in self.net.primitives() if _is_closed(p))
        return [f"Signals are not measured inside {name}." for name in closed] + [
            f"The initializer's weights do not reach {array.name}."
            for array in self.arrays
            if not array.reached
        ]

    @functools.cached_property
    def signals(self) -> Signals:
        """What passes through the network, forward and back."""
        return measure_signals(self.net, self.params, self.x, self.seeds)


class Sampler:
    """Draws what `net.init(fold_in(key, seed), initializer, inputs=x)` gives, for many seeds.

    Networks that begin alike share their draws. Nothing is jitted as a whole: JAX then compiles
    once per layer shape, not per network, and an impure initializer is not frozen into a constant.
    """

    def __init__(self, initializer: Initializer, key: Key, seeds: int = SEEDS) -> None:
        self.initializer, self.seeds = initializer, seeds
        self._keys = jax.vmap(functools.partial(member_key, as_key(key)))(jnp.arange(seeds))
        self._kept: dict[Any, tuple[Params, list[LayerDraws | ArrayDraws], Any]] = {}

    def draw(self, net: Network, x: np.ndarray | None = None) -> Draws:
        """`net` under every key. Without `x`, standardized probes are the inputs."""
        x = np.asarray(probes(net.in_size) if x is None else x, default_float())
        try:
            params, parts = self._network(net, x)
        except _InitializerError as error:
            return Draws(net, x, self.seeds, [], None, str(error))
        layers = [part for part in parts if isinstance(part, LayerDraws)]
        if not all(layer.well_formed for layer in layers):
            return Draws(net, x, self.seeds, layers, None)
        arrays = [part for part in parts if isinstance(part, ArrayDraws)]
        return Draws(net, x, self.seeds, layers, params, self._error_in_training(net, x), arrays)

    def _error_in_training(self, net: Network, x: np.ndarray) -> str:
        """Trace the draw as `train_many` does, which allows less than `vmap` alone."""
        rule = self.initializer
        if rule.is_built_in and not any(map(_is_closed, net.primitives())):
            return ""
        rule = rule.replace(inputs=x) if rule.uses_inputs or net.uses_inputs else rule
        try:
            with _blamed(_CURE):
                jax.eval_shape(jax.vmap(net.init, (0, None)), self._keys, rule)
            with _blamed():
                refuse_other_randomness(net, rule)
        except _InitializerError as error:
            return str(error)
        return ""

    def _network(self, net: Network, x: np.ndarray) -> tuple[Params, list[LayerDraws | ArrayDraws]]:
        adapts = self.initializer.uses_inputs or net.uses_inputs
        inputs = self._for_each_key(x) if adapts else None
        if not isinstance(net, Chain):
            return self._block(net, self._keys, inputs, hidden=False)[:2]
        if sum(leaf.nbytes for leaf in _arrays(self._kept)) > _BYTES_KEPT:
            self._kept.clear()
        params, layers = [], []
        for index, block in enumerate(net.blocks):
            hidden = any(map(has_params, net.blocks[index + 1 :]))
            place = (block, index, hidden, (net.blocks[:index], x.tobytes()) if adapts else None)
            if place not in self._kept:
                self._kept[place] = self._block(block, _folded(self._keys, index), inputs, hidden)
            share, drawn, inputs = self._kept[place]
            params.append(share)
            layers += drawn
        return net.join_params(params), layers

    def _block(
        self, block: Network, keys: Array, inputs: Any, hidden: bool
    ) -> tuple[Params, list[LayerDraws | ArrayDraws], Any]:
        """A block's parameters, its layers and arrays, and the inputs of the next block."""
        if not any(map(_is_closed, block.primitives())):
            params, layers, outputs = self._recorded(block, keys, inputs, hidden)
            return params, [*layers], outputs

        def start() -> tuple[Params, Any]:
            with _blamed():
                return _started(block, self.initializer, keys, inputs, hidden, [])[::2]

        def array(index: int, params: Params) -> ArrayDraws:
            path, values = jax.tree.leaves_with_path(params)[index]
            name = f"params{jax.tree_util.keystr(path)} of {block.outline()[0]}"
            return ArrayDraws(name, values, reached[index], lambda: array(index, start()[0]))

        params, outputs = start()
        asked, reached = take_census(block, None if inputs is None else inputs[0], hidden)
        parts: list[LayerDraws] = []
        # No draw gets out of the block's own jit or vmap, so its layers are drawn again outside.
        for index, (layer, feeds) in enumerate(asked):
            n, m = layer.in_size, layer.out_size
            twin = Dense(n, m, layer.transfer, recurrent=layer.recurrent and n == m)
            rows = None if inputs is None else self._for_each_key(probes(n))
            parts += self._recorded(twin, _folded(keys, index), rows, feeds)[1]
        return params, [*parts, *(array(index, params) for index in range(len(reached)))], outputs

    def _recorded(
        self, block: Network, keys: Array, inputs: Any, hidden: bool
    ) -> tuple[Params, list[LayerDraws], Any]:
        """`_block` for one that is made of `Dense` layers."""
        notes: list[tuple[Layer, dict[str, Claims], tuple[Array, Array]]] = []
        rule = _Recorder(self.initializer, notes)
        params, drawn, outputs = _started(block, rule, keys, inputs, hidden, notes)

        def again(index: int) -> LayerDraws:
            return self._recorded(block, keys, inputs, hidden)[1][index]

        layers = [
            LayerDraws(layer, weight, bias, claims, rule.uses_inputs, functools.partial(again, i))
            for i, ((layer, claims, _), (weight, bias)) in enumerate(zip(notes, drawn, strict=True))
        ]
        return params, layers, outputs

    def _for_each_key(self, x: np.ndarray) -> np.ndarray:
        return np.broadcast_to(np.asarray(x, default_float()), (self.seeds, *x.shape))


def _started(
    block: Network, rule: Initializer, keys: Array, inputs: Any, hidden: bool, notes: list[Any]
) -> tuple[Params, Any, Any]:
    """For each key: the parameters, the draws that `rule` adds to `notes`, and the outputs."""

    def one(key: Array, rows: Any) -> Any:
        params = block.init(key, rule.replace(inputs=rows, hidden=hidden))
        outputs = block.simulate(params, rows)[1] if hidden and rows is not None else None
        return params, [drawn for *_, drawn in notes], outputs

    return jax.tree.map(np.asarray, jax.vmap(one)(keys, inputs))


def _is_closed(block: Network) -> bool:
    """Whether it has parameters that are not simply one draw of the initializer."""
    return type(block) is not Dense and has_params(block)


def _folded(keys: Array, index: int) -> Array:
    return jax.vmap(jax.random.fold_in, (0, None))(keys, index)


@functools.lru_cache(maxsize=16)
def probes(size: int) -> np.ndarray:
    """Fixed Gaussian inputs, each column with mean 0 and variance 1."""
    rows = np.random.default_rng(0).normal(size=(PROBES, size))
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)


class _InitializerError(Exception):
    pass


@contextlib.contextmanager
def _blamed(cure: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        first_line = str(error).partition("\n")[0]
        raise _InitializerError(f"{type(error).__name__}: {first_line} {cure}".strip()) from error


class _Recorder(Initializer):
    """Stands in for an initializer, and notes each draw before the layer checks or converts it."""

    rule: Initializer
    notes: list[Any] = field(metadata=STATIC)

    @property
    def uses_inputs(self) -> bool:  # type: ignore[override]
        return self.rule.uses_inputs

    def draw(self, key: Array, layer: Layer) -> tuple[Array, Array]:
        rule = self.rule.replace(inputs=self.inputs, hidden=self.hidden)
        with _blamed():
            weight, bias = map(jnp.asarray, rule.draw(key, layer))
        claims = {"weight": rule.weight_claims(layer), "bias": rule.bias_claims(layer)}
        self.notes.append((layer, claims, (weight, bias)))
        if _fits(layer, weight.shape, bias.shape):
            return weight, bias
        return jnp.zeros((layer.out_size, layer.in_size)), jnp.zeros(layer.out_size)


def _fits(layer: Layer, weight: tuple[int, ...], bias: tuple[int, ...]) -> bool:
    return (weight, bias) == ((layer.out_size, layer.in_size), (layer.out_size,))


def _arrays(kept: dict[Any, Any]) -> list[np.ndarray]:
    return jax.tree.leaves([(params, outputs) for params, _, outputs in kept.values()])
