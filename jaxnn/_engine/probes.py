"""Layers opened up, so that their signals and sensitivities can be read from outside."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxnn._numerics import Params
from jaxnn.networks._composite import Composite
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.network import Block, Network


class Reading(NamedTuple):
    """A layer's input p and net input n."""

    p: Any
    n: Any


class Probe(Block):
    """A layer whose next state is a `Reading`, and whose present one's `n` nudges its net input.

    The derivative by that nudge is the layer's sensitivity.
    """

    layer: Dense | Activation

    def __post_init__(self) -> None:
        self._normalize(in_size=self.layer.in_size, out_size=self.layer.out_size)

    @property
    def has_params(self) -> bool:
        return self.layer.has_params

    def initial_state(self) -> Reading:
        return Reading(np.zeros(self.in_size), np.zeros(self.out_size))

    def step(self, params: Params, nudge: Reading, p: Array) -> tuple[Reading, Array]:
        n = nudge.n + (self.layer.net_input(params, p) if isinstance(self.layer, Dense) else p)
        return Reading(p, n), self.layer.transfer.on_columns(n)


def probed(net: Network, kinds: Any) -> Network:
    """`net`, with a `Probe` around each layer of these kinds. The parameters are the same."""
    if isinstance(net, Composite):
        return dataclasses.replace(net, blocks=[probed(block, kinds) for block in net.blocks])
    return Probe(net) if isinstance(net, kinds) else net
