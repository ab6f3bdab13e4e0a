"""A network's starting parameters under many keys, with what the initializer said of each layer."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn.initializers.protocol import Claims, Initializer, Layer
from jaxnn.networks.combinators import Chain
from jaxnn.networks.composite import has_params
from jaxnn.networks.layers import Dense
from jaxnn.networks.protocol import Network
from jaxnn.networks.radial import Radial
from jaxnn.numerics import Key, Params, as_key, default_float
from jaxnn.properties.signals import Signals, measure_signals
from jaxnn.records import STATIC
from jaxnn.training.members import member_key

SEEDS = 256
PROBES = 32
_BYTES_KEPT = 2**28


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
class Draws:
    """A network under many keys.

    Attributes:
        x: The inputs, (rows, in). A dynamic network reads the rows as ticks.
        params: The parameters, with a leading axis of keys; None if they could not be drawn.
        error: What the initializer raised, if it did.
    """

    net: Network
    x: np.ndarray
    seeds: int
    layers: list[LayerDraws]
    params: Params
    error: str = ""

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
        self._kept: dict[Any, tuple[Params, list[LayerDraws], Any]] = {}

    def draw(self, net: Network, x: np.ndarray | None = None) -> Draws:
        """`net` under every key. Without `x`, standardized probes are the inputs."""
        x = np.asarray(probes(net.in_size) if x is None else x, default_float())
        try:
            params, layers = self._network(net, x)
        except _InitializerError as error:
            return Draws(net, x, self.seeds, [], None, str(error))
        usable = all(layer.well_formed for layer in layers)
        return Draws(net, x, self.seeds, layers, params if usable else None)

    def _network(self, net: Network, x: np.ndarray) -> tuple[Params, list[LayerDraws]]:
        adapts = self.initializer.uses_inputs or net.uses_inputs
        inputs = np.broadcast_to(x, (self.seeds, *x.shape)) if adapts else None
        if not isinstance(net, Chain):
            return self._block(net, self._keys, inputs, hidden=False)[:2]
        if sum(leaf.nbytes for leaf in _arrays(self._kept)) > _BYTES_KEPT:
            self._kept.clear()
        params, layers = [], []
        for index, block in enumerate(net.blocks):
            hidden = any(map(has_params, net.blocks[index + 1 :]))
            place = (block, index, hidden, (net.blocks[:index], x.tobytes()) if adapts else None)
            if place not in self._kept:
                keys = jax.vmap(jax.random.fold_in, (0, None))(self._keys, index)
                self._kept[place] = self._block(block, keys, inputs, hidden)
            share, drawn, inputs = self._kept[place]
            params.append(share)
            layers += drawn
        return net.join_params(params), layers

    def _block(
        self, block: Network, keys: Array, inputs: Any, hidden: bool
    ) -> tuple[Params, list[LayerDraws], Any]:
        """A block's parameters, its layers, and the inputs of the next block."""
        notes: list[tuple[Layer, dict[str, Claims], tuple[Array, Array]]] = []
        # Other blocks may draw under a jit or vmap of their own, from which no note can escape.
        layered = all(
            isinstance(p, Dense | Radial) or not has_params(p) for p in block.primitives()
        )
        rule = _Recorder(self.initializer, notes) if layered else self.initializer

        def one(key: Array, rows: Any) -> Any:
            params = block.init(key, rule.replace(inputs=rows, hidden=hidden))
            outputs = block.simulate(params, rows)[1] if hidden and rows is not None else None
            return params, [drawn for *_, drawn in notes], outputs

        params, drawn, outputs = jax.tree.map(np.asarray, jax.vmap(one)(keys, inputs))

        def again(index: int) -> LayerDraws:
            return self._block(block, keys, inputs, hidden)[1][index]

        layers = [
            LayerDraws(layer, weight, bias, claims, rule.uses_inputs, functools.partial(again, i))
            for i, ((layer, claims, _), (weight, bias)) in enumerate(zip(notes, drawn, strict=True))
        ]
        return params, layers, outputs


@functools.lru_cache(maxsize=16)
def probes(size: int) -> np.ndarray:
    """Fixed Gaussian inputs, each column with mean 0 and variance 1."""
    rows = np.random.default_rng(0).normal(size=(PROBES, size))
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)


class _InitializerError(Exception):
    pass


class _Recorder(Initializer):
    """Stands in for an initializer, and notes each draw before the layer checks or converts it."""

    rule: Initializer
    notes: list[Any] = field(metadata=STATIC)

    @property
    def uses_inputs(self) -> bool:  # type: ignore[override]
        return self.rule.uses_inputs

    def draw(self, key: Array, layer: Layer) -> tuple[Array, Array]:
        rule = self.rule.replace(inputs=self.inputs, hidden=self.hidden)
        try:
            weight, bias = map(jnp.asarray, rule.draw(key, layer))
        except Exception as error:
            first_line = str(error).partition("\n")[0]
            raise _InitializerError(f"{type(error).__name__}: {first_line}") from error
        claims = {"weight": rule.weight_claims(layer), "bias": rule.bias_claims(layer)}
        self.notes.append((layer, claims, (weight, bias)))
        if _fits(layer, weight.shape, bias.shape):
            return weight, bias
        return jnp.zeros((layer.out_size, layer.in_size)), jnp.zeros(layer.out_size)


def _fits(layer: Layer, weight: tuple[int, ...], bias: tuple[int, ...]) -> bool:
    return (weight, bias) == ((layer.out_size, layer.in_size), (layer.out_size,))


def _arrays(kept: dict[Any, Any]) -> list[np.ndarray]:
    return jax.tree.leaves([(params, outputs) for params, _, outputs in kept.values()])
