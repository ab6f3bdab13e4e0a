import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxnn
from jaxnn import Rescale
from jaxnn.models._intervals import ErrorSample
from jaxnn.networks._simulator import Simulator, steered

X = np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)
STATIC = jaxnn.Ensemble(jaxnn.mlp([2, 3, 2]), 3)
DYNAMIC = Simulator.of(jaxnn.Ensemble(steered(jaxnn.narx([2, 3, 2])), 3, False), 4)


def fitted(kind, seed):
    """Its weights, scaling, summary and number of errors all depend on the seed."""
    random = np.random.default_rng(seed)
    errors = ErrorSample.of(random.normal(size=(50 + seed, 2)))
    net, own = {
        jaxnn.Regressor: (STATIC, {"errors": errors}),
        jaxnn.Classifier: (STATIC, {}),
        jaxnn.DynamicModel: (DYNAMIC, {"errors": (errors,)}),
    }[kind]
    before, after = (Rescale(*random.uniform(0.5, 2, (3, 2))) for _ in range(2))
    scalings = {"input_scaling": before, "output_scaling": after}
    return kind(net, net.init(seed), summary=f"Fit {seed}", **scalings, **own)


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        (jaxnn.Regressor, "predict"),
        (jaxnn.Classifier, "predict_proba"),
        (jaxnn.DynamicModel, "free_run"),
    ],
)
def test_models_of_one_shape_share_a_program_and_keep_their_answers(kind, method, compilations):
    models = fitted(kind, 0), fitted(kind, 1)
    wanted = [getattr(model, method)(X) for model in models]
    for call in (jax.jit(lambda model, x: model(x)), kind.__call__):
        assert_allclose(call(models[0], X), wanted[0], atol=1e-5)
        compilations.clear()
        assert_allclose(call(models[1], X), wanted[1], atol=1e-5)
        assert not compilations
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *models)
    assert_allclose(jax.vmap(lambda model: model(X))(stacked), wanted, atol=1e-5)
    with pytest.raises(TypeError, match="traced or stacked"):
        getattr(stacked, method)(X)


def test_two_real_fits_share_a_program():
    x = np.random.default_rng(0).normal(size=(60, 1))
    options = {"net": jaxnn.mlp([1, 2, 1]), "members": 1, "progress": False}
    models = [jaxnn.fit_regressor(x[:n], n * x[:n, 0], **options) for n in (57, 60)]
    assert jax.tree.structure(models[0]) == jax.tree.structure(models[1])


def test_a_copy_never_has_the_findings_of_another_model():
    first, second = fitted(jaxnn.Regressor, 0), fitted(jaxnn.Regressor, 1)
    same, stacked = jax.jit(lambda m: m), jax.tree.map(lambda *a: np.stack(a), first, second)
    same(first)
    for copy in (
        same(second),
        jax.tree.map(lambda leaf: leaf[1], stacked),
        jax.tree.unflatten(jax.tree.structure(first), jax.tree.leaves(second)),
    ):
        assert copy == second.replace(summary="", errors=None)
        with pytest.raises(ValueError, match=r"copy made by jit.*replace\(params"):
            copy.predict_interval(X)
    assert jax.device_put(second) == jax.tree.map(np.copy, second) == second
    assert second != second.replace(summary="Another")
    assert second != second.replace(input_scaling=first.input_scaling)


def test_a_timestamp_keeps_its_seconds_and_the_scaling_has_no_gradient():
    start, unit = 1.7e9 + 0.123456789, jaxnn.neuron([1], 0, "linear")
    model, x = unit.replace(input_scaling=Rescale([start], 0.1)), start + np.c_[[0.0, 1, 30]]
    assert jax.jit(lambda m: m)(model) == jax.device_put(model) == model
    assert_allclose(jax.jit(lambda m: m(x))(model), [0, 0.1, 3], atol=1e-6)
    gradient = jax.grad(lambda m: m(x).sum())(model)
    assert_allclose(gradient.params[0]["weight"], [[3.1]], rtol=1e-6)
    assert not gradient.input_scaling.any()
    extreme = unit.replace(input_scaling=Rescale([1e300 / 3], 1e-300 / 7))
    assert jax.tree.map(np.copy, extreme) == extreme


@pytest.mark.parametrize("compiled", [False, True])
def test_weight_decay_shrinks_the_weights_and_leaves_the_scaling(compiled):
    scaling = jaxnn.Rescale([10.0], 0.5, 3.0)
    params = {"weight": [[2.0]], "bias": [0.0]}
    model = jaxnn.Model(jaxnn.Dense(1, 1), params, input_scaling=scaling, output_scaling=scaling)
    decay = optax.adamw(0.5, weight_decay=0.2)

    def step(model):
        gradient = jax.grad(lambda model: 0 * model(jnp.ones((1, 1))).sum())(model)
        return optax.apply_updates(model, decay.update(gradient, decay.init(model), model)[0])

    after = (jax.jit(step) if compiled else step)(model)
    assert after.predict([[14]]).item() == pytest.approx((1.8 * 5 - 10) * 0.5 + 3, rel=1e-6)
