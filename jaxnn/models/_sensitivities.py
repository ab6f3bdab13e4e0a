"""The table behind `Model.sensitivities`."""

import functools
from typing import Any, TypeAlias

import jax
import numpy as np
from jax import Array

from jaxnn import _pandas as pd
from jaxnn._data.columns import Columns
from jaxnn._engine.programs import jit_per_network, map_rows
from jaxnn._numerics import Params
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Network
from jaxnn.networks.repair import Repair

_MOST_ROWS = 512

Blocks: TypeAlias = tuple[Repair | None, Network, tuple[Network, ...]]
"""What comes before the network, the network, and the fixed blocks after it."""


def sensitivity_table(
    blocks: Blocks,
    params: Params,
    z: np.ndarray,
    gain: np.ndarray,
    columns: Columns,
    outputs: list[Any],
) -> "pd.DataFrame":
    """The table for scaled inputs `z`, and a model's `blocks` from there on."""
    random = np.random.default_rng(0)
    deviation, z = (
        np.ma.masked_array(z, _is_repaired(blocks[0], z)).std(axis=0).filled(0),
        z[random.permutation(len(z))[:_MOST_ROWS]],
    )
    values = functools.partial(map_rows, functools.partial(_values, blocks, params))
    slopes = map_rows(functools.partial(_slopes, blocks, params), z)
    tables, ordinary = [], ~_is_repaired(blocks[0], z)
    for index, label in enumerate(columns.labels):
        inputs = np.flatnonzero(columns.sources == index)
        if columns.categories[index] is None and len(inputs) == 1:
            present = ordinary[:, inputs[0]]
            own = slopes[present if present.any() else ~present][..., inputs[0]]
            change, slope = own * deviation[inputs[0]], own.mean(axis=0) * gain[inputs[0]]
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


def _is_repaired(repair: Repair | None, z: np.ndarray) -> np.ndarray:
    """Missing and wild values say nothing of how a column varies."""
    low, high = repair.limits if repair else (-np.inf, np.inf)
    return ~((low <= z) & (z <= high))


def _members(blocks: Blocks, params: Params, x: Array) -> Array:
    """One example's outputs, (members, out)."""
    repair, net, after = blocks
    x = repair.step((), (), x)[1] if repair else x
    if isinstance(net, Ensemble):
        return jax.vmap(lambda each: _members((None, net.member, after), each, x)[0])(params)
    _, y = net.step_columns(params, net.initial_state(), x)
    for block in after:
        _, y = block.step((), (), y)
    return y[None]


@jit_per_network
def _values(blocks: Blocks, params: Params, z: Array) -> Array:
    return jax.vmap(functools.partial(_members, blocks, params))(z)


@jit_per_network
def _slopes(blocks: Blocks, params: Params, z: Array) -> Array:
    return jax.lax.map(jax.jacrev(functools.partial(_members, blocks, params)), z, batch_size=16)
