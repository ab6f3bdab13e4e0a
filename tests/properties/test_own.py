"""Checks of the caller's own networks and initializers, and what they say they left out."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxnn
from jaxnn import initializers as init
from jaxnn.properties import assert_healthy, assert_sound
from jaxnn.properties.rules import judge_keys

INNER = jaxnn.mlp([4, 4, 4])
CONSTANT = jax.nn.initializers.constant(0.4)


class Own(jaxnn.Network):
    in_size = out_size = 4

    def __init__(self, start=INNER.init):
        self.start = start

    def init(self, key, initializer=None):
        return self.start(key, initializer)

    def step(self, params, state, x):
        return state, INNER.apply(params, x)


def by_shape(key, rule):
    keys = jax.random.split(key)
    return tuple({"weight": rule(k, (4, 4)).T, "bias": jnp.zeros(4)} for k in keys)


def report(net, initializer, only="contract"):
    return jaxnn.diagnose(net, initializer=initializer, only=only, seeds=32)


@pytest.mark.parametrize(
    "net",
    [
        Own(),
        Own(by_shape),
        Own(jax.jit(INNER.init)),
        jaxnn.parallel(Own(), jaxnn.Radial(4, 4)),
        jaxnn.Graph([*"ab"], [*"yz"], [(i, o) for i in "ab" for o in "yz"]),
    ],
    ids=["wrapped", "by shape", "jitted", "nested", "graph"],
)
def test_contracts_reach_into_any_network(net):
    assert_sound(init.uniform(0.5), net, seeds=32)
    assert report(net, CONSTANT).broken.keys() >= {"keys_differ", "units_differ", "both_signs"}
    assert report(net, init.custom(jax.random.normal, bounds=(-1, 1))).broken.keys() == {"bounds"}
    assert report(net, lambda *_: 1 / 0).broken.keys() == {"runs"}


@pytest.mark.parametrize(
    ("start", "broken"),
    [
        (lambda key, rule: INNER.init(key), "reaches_weights"),
        (lambda key, rule: (INNER.init(key, rule), INNER.init(key))[1], "reaches_weights"),
        (lambda key, rule: INNER.init(0, rule), "keys_differ"),
        (lambda key, rule: (jaxnn.Dense(4, 4).init(key, rule),) * 2, "layers_differ"),
        (lambda key, rule: (INNER.init(key, rule), jnp.nan), "finite"),
        (lambda key, rule: (INNER.init(key, rule), jnp.zeros(2, int)), "dtype"),
        (
            lambda key, rule: (
                INNER.init(key, rule),
                np.random.default_rng().random() + jax.random.normal(key),
            ),
            "repeatable",
        ),
    ],
)
def test_a_fault_in_the_networks_own_init_is_found(start, broken):
    net = Own(start)
    draws = jaxnn.properties._draws.Sampler(init.uniform(0.5), 0, 32).draw(net)
    results = jaxnn.properties._selection.judge_all(jaxnn.properties._contracts.CONTRACTS, draws)
    assert {name for name, each in results.items() if each.verdict == "fail"} == {broken}


def test_what_was_not_checked_is_listed_and_never_asserted():
    found = report(jaxnn.series(jaxnn.Radial(4, 4), jaxnn.Dense(4, 4)), jax.random.normal, None)
    assert not found.broken
    assert {"bounds", "saturation"} <= set(found.skipped)
    for text in ("Skipped", "inside Radial 4 -> 4", "do not reach params['centre'] of Radial"):
        assert text in repr(found)
    with pytest.raises(AssertionError, match="reaches_weights"):
        assert_sound("he", jaxnn.Radial(4, 4), seeds=32)
    with pytest.raises(AssertionError, match="Nothing was checked of: bounds"):
        assert_sound(jax.random.normal, INNER, only="bounds", seeds=32)
    with pytest.raises(AssertionError, match="Nothing was checked of: health"):
        assert_healthy("he", jaxnn.Dense(4, 4, "hardlim"), seeds=32)


class Branching(init.Initializer):
    gain: float = 4.0
    wide: tuple = (4, 8)
    kind: str = "root"
    base: object = init.uniform(1.0)
    root: object = math.sqrt

    def draw(self, key, layer):
        weight, bias = self.base.draw(key, layer)
        scaled = self.kind == "root" and layer.in_size in self.wide
        return weight * (self.root(self.gain) if scaled else 1), bias


def test_plain_fields_work_in_the_check_and_in_train_many():
    assert not report(INNER, Branching()).broken
    x = np.eye(4)
    arms = {"base": init.uniform(1.0), "2": Branching(), "3": Branching(9), "1": Branching(kind="")}
    still = optax.set_to_zero()
    runs = jaxnn.train_many(INNER, x, x, initializers=arms, trainer=still, seeds=1, epochs=1)
    weight = runs.params[0]["weight"]
    np.testing.assert_allclose(weight, np.multiply.outer([1, 2, 3, 1], weight[0]), rtol=1e-6)


@pytest.mark.parametrize(
    "rule",
    [
        Branching(wide=np.array([4, 8])),
        Branching(wide={4, 8}),
        Branching(root=lambda gain: float(jnp.sqrt(gain))),
    ],
)
def test_what_train_many_cannot_trace_breaks_runs_with_the_cure(rule):
    with pytest.raises(TypeError):
        jaxnn.train_many(INNER, np.eye(4), np.eye(4), initializers=rule, epochs=1)
    assert "make it a number, text, a function or a tuple" in str(
        report(INNER, rule).broken["runs"]
    )


def test_the_value_is_the_median_of_all_keys_and_the_miss_is_labelled():
    result = judge_keys("q", np.repeat([1.0, 50.0, np.nan], [70, 25, 5]), (0, 2))
    assert str(result) == "q: median 1, band [0, 2], met by 70 of 100 keys; a typical miss is 50"
