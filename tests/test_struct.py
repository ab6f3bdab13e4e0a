"""Initializers, trainers and problems are good pytrees."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxnn
from jaxnn import initializers as init
from jaxnn import training

NET, (X, Y) = jaxnn.mlp([1, 3, 1]), jaxnn.tasks.sine(10)
FAMILIES = {
    "uniform": init.uniform,
    "normal": init.normal,
    "orthogonal": init.orthogonal,
    "radius": init.spectral_radius,
    "adam": lambda rate: jaxnn.Optax(optax.adam, learning_rate=rate),
    "lm": jaxnn.LevenbergMarquardt,
    "bayesian": lambda penalty: jaxnn.BayesianRegularization(penalty=penalty),
    "perceptron": jaxnn.PerceptronRule,
    "problem": lambda scale: training.Problem(NET, scale * X, Y[:, None]),
}


@pytest.mark.parametrize("make", FAMILIES.values(), ids=FAMILIES)
def test_they_are_equal_by_content(make):
    assert make(0.3) == make(0.3) != make(0.4)
    assert len({make(0.3), make(0.3), make(0.4)}) == 2
    assert make(0.3) not in (0.3, None, init.glorot())


def test_leaves_have_their_fields_names():
    leaves = jax.tree.leaves_with_path([init.uniform(0.1), FAMILIES["adam"](0.1)])
    paths = [jax.tree_util.keystr(path) for path, _ in leaves]
    assert paths == ["[0].limit", "[1].numbers['learning_rate']"]


@pytest.mark.parametrize(
    ("struct", "change"),
    [
        (jaxnn.LevenbergMarquardt(), {"penalty": -1}),
        (init.uniform(1), {"limit": 0}),
        (FAMILIES["adam"](0.1), {"numbers": {"learning_rate": np.nan}}),
    ],
)
def test_replace_checks_the_new_values(struct, change):
    with pytest.raises(ValueError, match="must be"):
        struct.replace(**change)


@pytest.mark.parametrize("name", ["uniform", "normal", "orthogonal", "radius"])
def test_vmap_goes_over_an_initializers_scale(name):
    net, make = jaxnn.elman([1, 3, 1]), FAMILIES[name]
    both = jax.vmap(lambda scale: net.init(0, make(scale)))(jnp.array([0.1, 0.5]))
    second = jax.tree.map(lambda leaf: leaf[1], both)
    chex.assert_trees_all_close(second, net.init(0, make(0.5)), atol=1e-6)


@pytest.mark.parametrize("name", ["adam", "lm"])
def test_vmap_goes_over_a_trainers_setting(name):
    job, make = training.Job(FAMILIES["problem"](1)), FAMILIES[name]
    start = NET.init(0, "±0.5")

    def history(value):
        state = training.start(job, make(value), start)
        return training.advance(job, make(value), state, 3)[1]["loss"]

    alone = jaxnn.train(NET, start, X, Y, trainer=make(0.5), epochs=3)
    found = jax.vmap(history)(jnp.array([0.1, 0.5]))[1]
    np.testing.assert_allclose(found, alone.history["loss"], rtol=1e-3)


def test_a_trainer_may_need_plain_values_and_text():
    class Repeated(jaxnn.Trainer):
        size: float = 0.1
        times: int = 2
        direction: str = "down"

        def step(self, params, state, batch):
            for _ in range(self.times if self.size > 0 else 0):
                change = self.size * {"down": -1, "up": 1}[self.direction]
                params = optax.tree.add_scale(params, change, jax.grad(batch.cost)(params))
            return training.Step(params, state, batch.cost(params))

    options = {"seeds": 1, "epochs": 1, "sweep": {"size": [0.0, 0.1]}}
    runs = jaxnn.train_many(NET, X, Y, trainer=Repeated(), **options)
    plain = jaxnn.train_many(NET, X, Y, trainer=optax.sgd(0.1), seeds=1, epochs=2)
    chex.assert_trees_all_close(runs[1].params, plain[0].params, atol=1e-6)
    assert runs.loss[0] == pytest.approx(plain.history["loss"][0, 0])
