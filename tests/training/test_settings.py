"""Training under JAX's own settings, and on devices and releases that lack something."""

import os
import subprocess
import sys

import chex
import jax
import numpy as np
import pytest

import jaxnn
from jaxnn import initializers as init
from jaxnn._engine import compiler, tiles

NET, (X, Y) = jaxnn.mlp([1, 2, 1]), jaxnn.tasks.sine(12)
OPTIONS = {"epochs": 2, "batch_size": 5}
SETTINGS = {
    "rbg": lambda: jax.default_prng_impl("rbg"),
    "unsafe_rbg": lambda: jax.default_prng_impl("unsafe_rbg"),
    "old threefry": lambda: jax.threefry_partitionable(False),
    "debug_nans": lambda: jax.debug_nans(True),
    "debug_infs": lambda: jax.debug_infs(True),
    "disable_jit": jax.disable_jit,
    "checking_leaks": jax.checking_leaks,
    "bfloat16 products": lambda: jax.default_matmul_precision("bfloat16"),
}


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
def test_a_member_of_a_later_tile_equals_its_solo_run(setting):
    with setting():
        member = jaxnn.train_many(NET, X, Y, seeds=600, **OPTIONS)[599]
        key = jax.random.fold_in(jax.random.key(0), 599)
        solo = jaxnn.train(NET, NET.init(key), X, Y, key=key, **OPTIONS)
    chex.assert_trees_all_close(member.params, solo.params, atol=1e-5)


class ByTransfer(init.Initializer):
    def draw(self, key, layer):
        weight, bias = init.normal(1.0).draw(key, layer)
        return (4 * weight if layer.transfer.name == "logsig" else weight), bias


@pytest.mark.parametrize("initializer", [init.nguyen_widrow(), init.lsuv(), ByTransfer()], ids=str)
def test_a_member_starts_as_init_does_on_the_samples_that_count(initializer):
    net, weight = jaxnn.mlp([1, 2, 1], output="logsig"), np.arange(12) > 3
    options = {"loss": "cross_entropy", "sample_weight": weight, "initializers": initializer}
    runs = jaxnn.train_many(net, X, Y > 0, seeds=3, epochs=0, **options)
    key = jax.random.fold_in(jax.random.key(0), 2)
    expected = net.init(key, initializer, inputs=X[weight])
    chex.assert_trees_all_close(runs[2].params, expected, atol=1e-5)


def test_the_whole_jobs_run_under_debug_nans():
    x, y = jaxnn.tasks.sine(60, noise=0.1)
    with jax.debug_nans(True):
        model = jaxnn.fit_regressor(x, y, net=NET, members=2, epochs=30)
        report = jaxnn.compare_initializers(NET, x, y, splits=2, seeds=1, epochs=2)
        assert np.std(model.predict(x) - y) < 0.5
    assert report.complete


def test_training_inside_a_callers_mesh():
    script = """
import jax, jaxnn, numpy as np
net, (x, y) = jaxnn.mlp([1, 2, 1]), jaxnn.tasks.sine(12)

def outcome():
    runs = jaxnn.train_many(net, x, y, seeds=5, epochs=2, key=jax.random.key(1)).resume(1)
    run = jaxnn.train(net, net.init(0), x, y, epochs=2)
    return np.r_[runs.loss, net.apply(run.params, x)[:, 0], net.apply(runs[1].params, x)[:, 0]]

with jax.set_mesh(jax.make_mesh((2,), ("data",))):
    inside = outcome()
np.testing.assert_allclose(inside, outcome(), rtol=1e-5)
"""
    settings = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    result = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


@pytest.mark.parametrize("stats", [None, {}])
def test_a_device_that_does_not_tell_its_memory_gets_bounded_tiles(monkeypatch, stats):
    device = type("Device", (), {"platform": "other", "memory_stats": lambda self: stats})()
    monkeypatch.setattr(tiles, "local_devices", lambda: (device,))
    assert 1000 < tiles.Tiling.plan(10**7, 1000).size < 2**32 / 4 / 1000


def test_an_option_that_xla_no_longer_knows_is_left_out(monkeypatch):
    monkeypatch.setitem(compiler.CPU_RUN_FAST, "xla_cpu_withdrawn_option", 1)
    net = jaxnn.mlp([1, 7, 1])
    run = jaxnn.train(net, net.init(0), X, Y, epochs=20)
    assert run.loss < run.history["loss"][0]
