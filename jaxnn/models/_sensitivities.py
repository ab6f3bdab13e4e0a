"""The table behind `Model.sensitivities`."""

import functools
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxnn import _pandas as pd
from jaxnn._data.columns import Columns
from jaxnn._engine.programs import jit_per_network, map_rows
from jaxnn._numerics import Params
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Network

_MOST_ROWS = 512


def sensitivity_table(
    blocks: tuple[Network, ...],
    params: Params,
    z: np.ndarray,
    gain: np.ndarray,
    columns: Columns,
    outputs: list[Any],
) -> "pd.DataFrame":
    """The table for scaled inputs `z`, where `blocks` are the network and fixed ones after it."""
    random = np.random.default_rng(0)
    deviation, z = z.std(axis=0), z[random.permutation(len(z))[:_MOST_ROWS]]
    values = functools.partial(map_rows, functools.partial(_values, blocks, params))
    slopes = map_rows(functools.partial(_slopes, blocks, params), z)
    tables = []
    for index, (label, categories) in enumerate(
        zip(columns.labels, columns.categories, strict=True)
    ):
        inputs = np.flatnonzero(columns.sources == index)
        if categories is None:
            change = slopes[..., inputs[0]] * deviation[inputs[0]]
            slope = slopes[..., inputs[0]].mean(axis=0) * gain[inputs[0]]
        else:
            redrawn = z.copy()
            redrawn[:, inputs] = random.permutation(z[:, inputs])
            change = (values(redrawn) - values(z)) / np.sqrt(2)  # Two draws differ by √2·σ.
            slope = np.full(change.shape[1:], np.nan)
        figures = {"effect": np.sqrt(np.mean(change**2, axis=0)), "slope": slope}
        table = {"output": outputs, "column": label}
        for name, by_member in figures.items():
            table |= {name: by_member.mean(axis=0), f"{name}_spread": by_member.std(axis=0)}
        tables.append(pd.DataFrame(table).rename_axis("place"))
    whole = pd.concat(tables).sort_values(["place", "effect"], ascending=[True, False])
    return (
        whole.set_index("column").drop(columns="output")
        if len(outputs) == 1
        else whole.set_index(["output", "column"])
    )


def _members(blocks: tuple[Network, ...], params: Params, x: Array) -> Array:
    """One example's outputs, (members, out)."""
    net, *after = blocks
    if isinstance(net, Ensemble):
        return jax.vmap(lambda each: _members((net.member, *after), each, x)[0])(params)
    _, y = net.step_columns(params, net.initial_state(), x)
    for block in after:
        _, y = block.step((), (), y)
    return y[None]


@jit_per_network
def _values(blocks: tuple[Network, ...], params: Params, z: Array) -> Array:
    return jax.vmap(functools.partial(_members, blocks, params))(z)


@jit_per_network
def _slopes(blocks: tuple[Network, ...], params: Params, z: Array) -> Array:
    return jax.lax.map(jax.jacrev(functools.partial(_members, blocks, params)), z, batch_size=16)
