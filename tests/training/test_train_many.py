import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import chex
import jax
import numpy as np
import optax
import pytest

import jaxnn
from jaxnn import initializers as init
from jaxnn._engine import driver, tiles
from jaxnn._engine.population import Population

NET = jaxnn.mlp([2, 4, 1])
X, Y = jaxnn.tasks.circles(50)
SETTINGS = {
    "epochs": 40,
    "batch_size": 16,
    "validation": jaxnn.tasks.circles(20, key=1),
    "patience": 5,
}
ARMS = {"narrow": init.uniform(0.1), "wide": init.uniform(0.5)}


def sgd(rate=0.1):
    return jaxnn.Optax(optax.sgd, learning_rate=rate)


def population(net=NET, trainer=None, rates=(0.1, 1e6), **changes):
    arguments = {"seeds": 6, "initializers": ARMS, "sweep": {"learning_rate": rates}} | SETTINGS
    return jaxnn.train_many(net, X, Y, trainer=trainer or sgd(), **arguments | changes)


@pytest.fixture(scope="module", params=[contextlib.nullcontext, jaxnn.force_xla])
def engine(request):
    return request.param


@pytest.fixture
def runs(engine):
    """The rest of the test runs on the same engine."""
    with engine():
        yield population()


def test_the_frame_has_a_row_for_each_initializer_rate_and_seed(runs):
    frame = runs.to_frame()
    assert frame.loc[13, ["initializer", "learning_rate", "seed"]].tolist() == ["wide", 0.1, 1]
    assert runs.params[0]["weight"].shape == (len(frame), 4, 2) == (24, 4, 2)
    assert (np.isfinite(runs.history["loss"]).sum(axis=1) == frame.epochs).all()


def test_a_member_equals_its_solo_run_although_others_diverge(runs):
    frame = runs.to_frame()
    assert ((frame.status == "diverged") == (frame.learning_rate == 1e6)).all()
    assert frame.epochs[frame.status != "diverged"].nunique() > 3
    for row in frame[frame.status != "diverged"].itertuples():
        key = jax.random.fold_in(jax.random.key(0), row.seed)
        start = NET.init(key, ARMS[row.initializer])
        solo, member = (
            jaxnn.train(NET, start, X, Y, trainer=sgd(), key=key, **SETTINGS),
            runs[row.Index],
        )
        assert (solo.status, solo.epochs) == (member.status, member.epochs)
        chex.assert_trees_all_close(
            (solo.params, solo.history), (member.params, member.history), atol=1e-5
        )


def test_neither_tiling_nor_the_other_members_matter(runs, monkeypatch):
    monkeypatch.setattr(tiles, "_CPU_TILE_MEMBERS", 2)
    others = population(
        seeds=[5, 9, 2, 7, 8], initializers=dict(reversed(ARMS.items())), rates=[0.1]
    )
    chex.assert_trees_all_close(others[0].params, runs[17].params, atol=1e-5)
    chex.assert_trees_all_close(others[7].params, runs[2].params, atol=1e-5)


def test_under_xla_the_arms_and_rates_of_a_seed_share_their_batches(monkeypatch):
    sizes, advance = set(), driver.advance_tile
    monkeypatch.setattr(driver, "advance_tile", lambda size: sizes.add(size) or advance(size))
    monkeypatch.setattr(driver, "_CHUNK_WORK", 1)  # Groups are made anew as members stop.
    with jax.default_device("cpu"), jaxnn.force_xla():
        shared = population(rates=[0.03, 0.1, 1e6])
        assert sizes == {6}
        monkeypatch.setattr(driver, "_sharers", lambda *_: 1)
        alone = population(rates=[0.03, 0.1, 1e6])
    assert (shared.status == alone.status).all()
    sound = shared.status != "diverged"
    pair = ((each.params, each.history, each.epochs) for each in (shared, alone))
    chex.assert_trees_all_close(*jax.tree.map(lambda a: a[sound], list(pair)), atol=1e-5)


def test_the_best_member_is_never_a_diverged_one(runs):
    sound = runs.to_frame().query("status != 'diverged'")
    assert runs.best().validation_loss == sound.validation_loss.min()
    with pytest.raises(ValueError, match="Every member diverged"):
        population(rates=[1e6, 1e7]).best()


def test_equal_networks_and_new_numbers_compile_nothing(runs, compilations):
    ranges = [init.uniform(0.2), init.uniform(0.3)]
    population(
        jaxnn.mlp([2, 4, 1]), sgd(0.5), [0.2, 1], key=9, epochs=900, patience=9, initializers=ranges
    )
    population(seeds=range(100, 106))
    assert not compilations


def test_resuming_a_population_equals_never_stopping(runs):
    resumed = population(epochs=9).resume(31)
    chex.assert_trees_all_close(resumed.params, runs.params, atol=1e-6)
    assert (resumed.status == runs.status).all()


def test_members_that_stopped_at_different_epochs_resume_with_whole_histories(runs):
    hasty, patient = population(patience=1), population(patience=40)
    assert len(set(hasty.epochs)) > 1
    chex.assert_trees_all_close(hasty.resume(patience=40).history, patient.history, atol=1e-6)


@pytest.fixture
def one_large_tile(monkeypatch):
    """Tile as on an accelerator: all the members at once, where they stay between chunks."""
    monkeypatch.setattr(tiles, "cores", lambda: 1)
    monkeypatch.setattr(tiles, "_LARGE_TILE", 3)
    monkeypatch.setattr(driver, "_CHUNK_WORK", 1)  # An epoch at a time.
    with jaxnn.force_xla():
        yield


def everything(runs):
    numbers = runs.params, runs.last_params, runs.history, runs.trainer_state, runs.best().params
    return *numbers, runs.loss, runs.validation_loss, runs.epochs, runs.best_epoch


@pytest.mark.parametrize("repacks", [False, True])
def test_members_that_stay_on_the_device_give_the_same(runs, one_large_tile, monkeypatch, repacks):
    monkeypatch.setattr(driver, "_COMPILE_WORK", 1 if repacks else 1e30)
    held = population()
    assert isinstance(held._population.state.params[0]["weight"], jax.Array) != repacks
    for found in (pickle.loads(pickle.dumps(held)), held, population(epochs=9).resume(31)):
        assert (found.status == runs.status).all()
        chex.assert_trees_all_close(everything(found), everything(runs), rtol=1e-3, atol=1e-4)


def test_members_that_stay_on_the_device_pickle_in_float64(one_large_tile):
    with jax.enable_x64(True):
        held = jaxnn.train_many(jaxnn.mlp([2, 2, 1]), *jaxnn.tasks.xor(), seeds=4, epochs=2)
    before = jax.device_get(held.params)
    after = jax.device_get(pickle.loads(pickle.dumps(held)).params)
    chex.assert_trees_all_equal(after, before, strict=True)
    assert after[0]["weight"].dtype == np.float64


def test_ctrl_c_keeps_members_that_stay_on_the_device(one_large_tile, monkeypatch):
    options = {"initializers": None, "rates": [0.1], "patience": None}
    whole, presses = population(**options), iter([False] * 5 + [True])
    read = Population.read_losses

    def read_until_pressed(self):
        read(self)
        if next(presses, False):
            raise KeyboardInterrupt

    monkeypatch.setattr(Population, "read_losses", read_until_pressed)
    with pytest.warns(UserWarning, match="interrupted"):
        part = population(**options)
    assert part.history["loss"].shape == (len(whole), 5)
    chex.assert_trees_all_equal(everything(part.resume()), everything(whole))


def test_calls_from_two_threads_give_their_own_results():
    expected = [population(key=key).params for key in range(4)]
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda key: population(key=key).params, range(4)))
    chex.assert_trees_all_equal(found, expected)


def test_float64_reaches_the_worker_threads(float64):
    assert population(seeds=300, epochs=1).params[0]["weight"].dtype == np.float64


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": 10**9}, "pass the limit"),
        ({"seeds": [-1]}, "seeds must be"),
        ({"initializers": ["he", "he"]}, "both named"),
        ({"initializers": lambda _, shape, __: np.random.default_rng().random(shape)}, "np.random"),
        ({"initializers": "xavier"}, "Choose from: ±0.1"),
        ({"sweep": {"rate": [1]}}, "rate"),
        ({"sweep": {"learning_rate": 0.1}}, "must list"),
        ({"trainer": optax.sgd(0.1)}, "jaxnn.Optax"),
    ],
)
def test_bad_populations_are_refused_at_once(change, message, compilations):
    with pytest.raises((ValueError, TypeError), match=message):
        population(**change)
    assert not compilations
