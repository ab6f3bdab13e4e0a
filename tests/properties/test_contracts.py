import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn
from jaxnn import initializers as init
from jaxnn.properties._contracts import CONTRACTS
from jaxnn.properties._draws import Sampler
from jaxnn.properties._selection import judge_all

NET = jaxnn.mlp([4, 16, 16, 16])
normal, uniform = jax.random.normal, jax.random.uniform


def broken(initializer, net=NET, key=0):
    results = judge_all(CONTRACTS, Sampler(init._lookup.as_initializer(initializer), key).draw(net))
    return {name for name, result in results.items() if result.verdict != "pass"}


def declared_he(function):
    return init.custom(function, mean=0, variance=lambda n, m: 2 / n)


class OneKeyForBoth(init.Initializer):
    def draw(self, key, layer):
        return normal(key, (layer.out_size, layer.in_size)), normal(key, (layer.out_size,))


PLANTED = {
    "one-sided uniform": (
        init.custom(jax.nn.initializers.uniform(0.5), bounds=(-0.5, 0.5), mean=0, variance=1 / 12),
        {"both_signs", "mean", "variance"},
    ),
    "one-sided, with only bounds": (
        init.custom(jax.nn.initializers.uniform(0.5), bounds=(-0.5, 0.5)),
        {"both_signs"},
    ),
    "one-sided, with no claims": (jax.nn.initializers.uniform(0.5), {"both_signs"}),
    "swapped fans": (
        declared_he(lambda k, s, d: normal(k, s, d) * (2 / s[1]) ** 0.5),
        {"variance"},
    ),
    "variance as deviation": (
        declared_he(lambda k, s, d: normal(k, s, d) * 2 / s[0]),
        {"variance"},
    ),
    "5% too wide": (
        declared_he(lambda k, s, d: normal(k, s, d) * (2.2 / s[0]) ** 0.5),
        {"variance"},
    ),
    "lower bound": (init.custom(normal, bounds=(-2, np.inf)), {"bounds"}),
    "upper bound": (init.custom(normal, bounds=(-np.inf, 2)), {"bounds"}),
    "a fixed key": (
        lambda k, s, d: normal(jax.random.key(0), s, d),
        {"keys_differ", "layers_differ"},
    ),
    "one key for weights and biases": (OneKeyForBoth(), {"bias_independent"}),
    "one key for all units": (
        lambda k, s, d: jnp.broadcast_to(normal(k, s, d)[:, :1], s),
        {"units_differ"},
    ),
    "constant": (
        jax.nn.initializers.constant(0.1),
        {"keys_differ", "layers_differ", "units_differ", "both_signs"},
    ),
    "zeros": (jax.nn.initializers.zeros, {"keys_differ", "layers_differ", "units_differ"}),
    "NumPy's generator": (
        lambda k, s, d, random=np.random.default_rng(0): random.normal(size=s),  # noqa: B008
        {"runs", "repeatable", "keys_differ"},
    ),
    "not finite": (lambda k, s, d: normal(k, s, d) / (normal(k, s, d) < 3), {"finite"}),
    "half precision": (lambda k, s, d: normal(k, s, d).astype(jnp.float16), {"dtype"}),
    "transposed": (lambda k, s, d: normal(k, s[::-1], d), {"shape"}),
    "square only": (lambda k, s, d: normal(k, s, d) + jnp.eye(s[0]), {"runs"}),
}

SOUND = [
    *(init.uniform(0.1), init.nielsen(), init.glorot(), init.he(), init.orthogonal()),
    *(init.lsuv(), init.nguyen_widrow()),
    declared_he(lambda k, s, d: normal(k, s, d) * (2 / s[0]) ** 0.5),
    init.custom(uniform, name="declared positive", bounds=(0, 1), mean=0.5, variance=1 / 12),
    init.custom(lambda k, s, d: normal(k, s, d) * (uniform(k, s, d) < 0.9), name="some zeros"),
]


@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_breaks_exactly_its_contracts(bug):
    initializer, expected = PLANTED[bug]
    assert broken(initializer) == expected


@pytest.mark.parametrize("initializer", SOUND, ids=lambda each: each.name)
def test_a_sound_initializer_breaks_none(initializer):
    assert not any(broken(initializer, key=key) for key in range(3))


def test_recurrent_and_single_weight_layers_are_sound_too():
    assert not broken(init.spectral_radius(), jaxnn.elman([4, 16, 16]))
    assert not broken(init.glorot(), jaxnn.Dense(1, 1))


@pytest.mark.parametrize(
    "initializer", [init.uniform(0.1), init.nguyen_widrow()], ids=["shape", "data"]
)
def test_shared_draws_are_those_of_init(initializer):
    sampler = Sampler(initializer, 5)
    sampler.draw(jaxnn.mlp([4, 16, 16]))
    draws = sampler.draw(NET)
    wanted = NET.init(jax.random.fold_in(jax.random.key(5), 7), initializer, inputs=draws.x)
    for stacked, single in zip(*map(jax.tree.leaves, (draws.params, wanted)), strict=True):
        np.testing.assert_allclose(stacked[7], single, atol=1e-5)
