"""The engine's fast routes give what the plain definitions give, and the same gradients."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn
from jaxnn.networks.network import apply_rows, scan_ticks, state_columns

DYNAMIC = {
    "elman": jaxnn.elman([2, 5, 1]),
    "wide narx": jaxnn.narx([2, 12, 2], bypass=True),
    "time delay": jaxnn.time_delay([2, 3, 1], [0, 2, 9]),
    "ensemble": jaxnn.Ensemble(jaxnn.narx([2, 3, 1]), 3),
}


def outputs_and_gradient(function, params):
    def total(params):
        result = function(params)
        return sum(jnp.sum(jnp.sin(leaf)) for leaf in jax.tree.leaves(result)), result

    return jax.jit(jax.grad(total, has_aux=True))(params)


@pytest.mark.parametrize("sequences", [1, 3, 8])
@pytest.mark.parametrize("net", DYNAMIC.values(), ids=DYNAMIC)
def test_scans(net, sequences, float64):
    u = jnp.asarray(np.random.default_rng(0).normal(size=(2, 7, sequences)))
    state, plain = state_columns(net, None, (sequences,), u.dtype), scan_ticks.dispatch(object)
    assert scan_ticks.dispatch(type(net)) is not plain
    found, expected = (
        outputs_and_gradient(lambda p, route=route: route(net, p, state, u), net.init(0, "±0.5"))
        for route in (scan_ticks, plain)
    )
    chex.assert_trees_all_close(found, expected, atol=1e-10)


@pytest.mark.parametrize(("sizes", "rows"), [([2, 4, 1], 2**15), ([3, 512, 2], 4099)])
def test_many_rows(sizes, rows, float64):
    net, x = jaxnn.mlp(sizes), jnp.asarray(np.random.default_rng(0).normal(size=(rows, sizes[0])))
    found, expected = (
        outputs_and_gradient(lambda p, route=route: route(net, p, x), net.init(0, "±0.1"))
        for route in (apply_rows, apply_rows.dispatch(object))
    )
    chex.assert_trees_all_close(found, expected, atol=1e-8)
