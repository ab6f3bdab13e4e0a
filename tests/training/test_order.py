import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import chisquare

from jaxnn._engine.shuffle import order_seed, shuffled


def orders(rows, epochs, key=0):
    seed = order_seed(jax.random.key_data(jax.random.key(key)))
    draw = jax.jit(jax.vmap(shuffled, (None, 0, None)), static_argnums=2)
    return np.asarray(draw(seed, jnp.arange(epochs), rows))


@pytest.mark.parametrize("rows", [2, 8, 100_003])
def test_every_row_comes_once(rows):
    assert (np.sort(orders(rows, 2)) == np.arange(rows)).all()


def test_all_orders_of_four_rows_are_equally_likely():
    _, counts = np.unique(orders(4, 24_000), axis=0, return_counts=True)
    assert len(counts) == 24
    assert chisquare(counts).pvalue > 0.001


def test_neither_places_nor_neighbours_are_remembered():
    drawn = orders(101, 3000)
    assert chisquare(np.bincount(drawn[:, 17])).pvalue > 0.001
    assert chisquare(np.bincount((drawn[:, 1] - drawn[:, 0]) % 101)[1:]).pvalue > 0.001
    assert np.mean(drawn == orders(101, 3000, key=1)) < 0.02
