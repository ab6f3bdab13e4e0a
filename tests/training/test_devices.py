"""The same script on one device, on three virtual ones, and in two processes on loopback."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxnn
from jaxnn import training
from jaxnn._engine import devices, kernels, programs, tiles
from jaxnn._engine.compiler import GPU_OPTIONS
from jaxnn._engine.tiles import Tiling
from jaxnn.training.train import make_job

SCRIPT = """
import json, sys, time, jax
folder, common, *cluster = sys.argv[1:]
if cluster:
    jax.distributed.initialize(f"127.0.0.1:{cluster[0]}", 2, int(cluster[1]),
                               coordinator_bind_address=f"127.0.0.1:{cluster[0]}")
import jaxnn
jaxnn._progress.QUIET_SECONDS = 0
x, y = jaxnn.tasks.sine(60, noise=0.1)
net = jaxnn.mlp([1, 2, 1])
runs = jaxnn.train_many(net, x, y, seeds=7, epochs=600, goal=0.1)

def study(checkpoint):
    return jaxnn.compare_initializers(net, x, y, splits=2, seeds=1, epochs=3, checkpoint=checkpoint)

write = jaxnn.comparison._folder.Folder.write
if jax.process_index() == 0:  # A slow disk.
    jaxnn.comparison._folder.Folder.write = lambda *arguments: time.sleep(0.2) or write(*arguments)
study(folder)
report = study(folder)  # Only the first process finds it done.
study(common + "/checkpoint")
assert jaxnn.load_study(common + "/checkpoint").complete
report.save(common + "/saved")
assert jaxnn.load_study(common + "/saved").complete
model = jaxnn.fit_regressor(x, y, net=net, trainer=jaxnn.LevenbergMarquardt(), members=5, epochs=3)
found = dict(loss=runs.loss, epochs=runs.epochs, score=report.runs.score, fit=model.predict(x))
refused = False
try:
    jaxnn.train_many(net, x + jax.process_index(), y, seeds=7, epochs=0, goal=0.1)
except ValueError as error:
    refused = "different data" in str(error)
print(json.dumps({name: values.tolist() for name, values in found.items()} | {"refused": refused}))
"""


def launch(folder, *cluster, count=1):
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(count)}
    command = [sys.executable, "-c", SCRIPT, str(folder), str(folder.parent), *map(str, cluster)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=os.environ | settings, stdout=pipe, stderr=pipe, text=True)


def finish(process):
    try:
        printed, errors = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return json.loads(printed.splitlines()[-1]), errors


def test_devices_and_processes_give_the_results_of_one_device(tmp_path):
    expected, _ = finish(launch(tmp_path / "alone" / "own"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    processes = [launch(tmp_path / f"host{i}", port, i, count=3) for i in range(2)]
    (first, first_errors), (second, second_errors) = map(finish, processes)
    assert first == second
    assert (first.pop("refused"), expected.pop("refused")) == (True, False)
    for name, values in expected.items():
        np.testing.assert_allclose(first[name], values, rtol=1e-3, atol=1e-4)
    assert (tmp_path / "host0" / "study.json").exists()
    assert not (tmp_path / "host1").exists()
    assert "epoch" in first_errors
    assert "epoch" not in second_errors


class Accelerator:
    platform = "gpu"

    def memory_stats(self):
        return {"bytes_limit": 2**33}


def test_a_gpus_small_products_and_compiler_options_work(monkeypatch):
    monkeypatch.setattr(kernels, "local_devices", lambda: (Accelerator(),))
    a, b = np.split(np.random.default_rng(0).normal(size=(90, 5)).astype(np.float32), [3])
    multiply = jax.jit(lambda a, b: kernels.product(a, b), compiler_options=GPU_OPTIONS)
    np.testing.assert_allclose(multiply(a, b.T), a @ b.T, atol=1e-5)


def test_tiles_follow_an_accelerators_memory(monkeypatch):
    monkeypatch.setattr(tiles, "local_devices", lambda: (Accelerator(),))
    assert Tiling.plan(5000, 1000).size == 5000
    assert 2**33 / 1000 < Tiling.plan(10**7, 1000).size * 1000 * 4 < 2**33 / 10
    assert Tiling.plan(10**7, 10, in_passing=10**6).size * 10**6 * 4 < 2**33 / 1.5


@pytest.mark.parametrize("members", [2, 10, 14, 22, 100])
def test_a_few_large_members_leave_hardly_any_place_empty(monkeypatch, members):
    monkeypatch.setattr(tiles, "cores", lambda: 2)
    with jax.default_device("cpu"):
        size = Tiling.plan(members, 50_000).size
    assert size <= 5
    assert -members % (2 * size) <= members / 10


def test_work_tick_by_tick_prefers_the_cpu_but_obeys_a_chosen_device():
    with devices.preferring_cpu():
        assert devices.chosen_device() == "cpu"
    with jax.default_device(first := jax.devices()[0]), devices.preferring_cpu():
        assert devices.local_devices() == (first,)


@pytest.mark.parametrize("engine", [contextlib.nullcontext, jaxnn.force_xla])
def test_stopped_members_stop_costing_time(monkeypatch, engine):
    places, run = [], Tiling.run

    def counting(self, function, shared, members, rows, collect):
        if function.__name__ == "advance_tile":
            places.append(-(-len(rows) // self.size) * self.size * int(shared[1]))
        run(self, function, shared, members, rows, collect)

    monkeypatch.setattr(Tiling, "run", counting)
    x, y = jaxnn.tasks.sine(2000)
    y += 1
    rates = {"learning_rate": [0] + [0.1] * 255}  # Only the first member never arrives.
    options = {"seeds": 1, "sweep": rates, "goal": 0.6, "epochs": 3000}
    # On an accelerator, so little work is not worth a new tile.
    with jax.default_device("cpu"), engine():
        runs = jaxnn.train_many(jaxnn.mlp([1, 8, 1]), x, y, **options)
    assert runs.epochs.max() == 3000
    assert sum(places) < 256 * 3000 / 5


def test_programs_are_freed_when_others_take_their_place():
    client, x = jax.devices()[0].client, np.ones((1, 17), np.float32)
    jaxnn.Select(17, [3]).apply((), x)
    before = len(client.live_executables())
    for filler in range(programs.MOST_PROGRAMS):
        programs.program(str, filler)
    assert len(client.live_executables()) < before


def lowered(function, *arguments):
    with jax.default_device("cpu"):  # Where a GPU is the default, small products are written out.
        exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments)
    return exported.mlir_module()


def assert_full_precision(module):
    products = re.findall(r"stablehlo\.dot_general.*", module)
    assert products
    assert all("precision = [HIGHEST, HIGHEST]" in line for line in products)
    assert "f64" not in module


GRAPH = jaxnn.Graph(["a", "b"], ["y"], [("a", "h"), ("b", "h"), ("h", "y")])
X = np.ones((80, 2), np.float32)


@pytest.mark.parametrize(
    "net",
    [jaxnn.mlp([2, 9, 1]), jaxnn.rbf([2, 9, 1]), jaxnn.elman([2, 9, 2]), jaxnn.narx([2, 9, 1])],
    ids=["mlp", "rbf", "elman", "narx"],
)
def test_forward_passes_and_scans_lower_for_cuda_and_tpu(net):
    params = jax.eval_shape(lambda: net.init(0))
    assert_full_precision(lowered(lambda p: net.simulate(p, X.reshape(8, 10, 2))[1], params))


@pytest.mark.parametrize(
    ("trainer", "net", "loss", "batch_size"),
    [
        (jaxnn.trainers.gradient.as_trainer(None), jaxnn.mlp([2, 9, 1]), "mse", 32),
        (jaxnn.PerceptronRule(), jaxnn.Dense(2, 1, "hardlim"), "mse", None),
        (jaxnn.LevenbergMarquardt(), jaxnn.narx([2, 9, 1]), "mse", None),
        (jaxnn.LevenbergMarquardt(), GRAPH, "mse", None),
        (jaxnn.BayesianRegularization("input"), jaxnn.mlp([2, 9, 3]), "cross_entropy", None),
    ],
    ids=["optax", "perceptron", "closed loop", "graph", "bayesian"],
)
def test_each_trainers_step_lowers_for_cuda_and_tpu(trainer, net, loss, batch_size):
    job = make_job(net, X, X[:, 0], loss, np.float32, epochs=1, batch_size=batch_size)

    def one_epoch(params):
        return training.advance(job, trainer, training.start(job, trainer, params), 1)[0].params

    assert_full_precision(lowered(one_epoch, jax.eval_shape(lambda: net.init(0))))


def test_a_second_process_compiles_nothing_with_the_persistent_cache(tmp_path):
    script = """
import jax, jaxnn
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
jaxnn.train_many(jaxnn.mlp([2, 2, 1]), *jaxnn.tasks.xor(), batch_size=2)
print(*(events.count(f"/jax/compilation_cache/cache_{what}") for what in ("misses", "hits")))
"""
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings).split()
        for _ in range(2)
    )
    assert int(first[0]) > 0
    assert second == [b"0", first[0]]


SINE = jaxnn.tasks.sine(200, noise=0.1)
NET, LOOP = jaxnn.mlp([1, 8, 1]), jaxnn.elman([1, 8, 1])


def losses(trainer, net=NET, **options):
    return lambda: jaxnn.train_many(net, *SINE, trainer=trainer, epochs=3, **options).loss


ON_BOTH = {
    "apply": (lambda: (net := jaxnn.mlp([1, 300, 300, 1])).apply(net.init(0), SINE[0]), 1e-5),
    "simulate": (lambda: LOOP.simulate(LOOP.init(0), SINE[0].reshape(8, 25, 1))[1], 1e-5),
    "adam": (losses(None, seeds=1000, batch_size=32), 1e-5),
    "through time": (losses(None, LOOP), 1e-4),
    # Solving the normal equations magnifies the rounding.
    "levenberg-marquardt": (losses(jaxnn.LevenbergMarquardt()), 1e-3),
    "bayesian": (losses(jaxnn.BayesianRegularization(burn_in=1)), 1e-3),
    "fit": (lambda: jaxnn.fit_regressor(*SINE, net=NET).predict(SINE[0]), 1e-2),
}


@pytest.mark.parametrize("name", ["adam", "levenberg-marquardt"])
def test_training_with_a_gpus_small_products_gives_the_same(monkeypatch, name):
    compute, tolerance = ON_BOTH[name]
    with jax.default_device("cpu"), jaxnn.force_xla():
        expected = compute()
        monkeypatch.setattr(kernels, "local_devices", lambda: (Accelerator(),))
        monkeypatch.setattr(tiles, "program", programs.program.__wrapped__)  # Uncached.
        found = compute()
    assert (found != expected).any()  # Other rounding shows that the other products ran.
    assert np.median(np.abs(found / expected - 1)) < tolerance


@pytest.mark.skipif(jax.default_backend() == "cpu", reason="there is no accelerator")
@pytest.mark.parametrize(("compute", "tolerance"), ON_BOTH.values(), ids=ON_BOTH)
def test_an_accelerator_matches_the_cpu(compute, tolerance):
    found = np.asarray(compute())
    with jax.default_device("cpu"):
        expected = np.asarray(compute())
    assert np.median(np.abs(found / expected - 1)) < tolerance
