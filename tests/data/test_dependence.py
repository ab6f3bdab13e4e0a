import itertools

import numpy as np
import pytest

from jaxnn._data.dependence import equal_inputs, neighbours_agree

BATCH = np.repeat(np.arange(40), 10)
GRID = np.array(list(itertools.product(np.linspace(0, 1, 20), np.geomspace(1, 9, 20))))
RANDOM = np.random.default_rng(0)
FREE, SETTINGS = RANDOM.normal(size=(400, 3)), RANDOM.normal(size=(40, 3))[BATCH]
SHUFFLED = RANDOM.permutation(400)


def agree(x, y, misses):
    return neighbours_agree(x, y[:, None], np.arange(len(y)), misses[:, None])


@pytest.mark.parametrize(
    ("x", "columns", "order"),
    [
        (np.c_[FREE[:, 0], SETTINGS[:, :2]], [1, 2], SHUFFLED),
        (np.c_[SETTINGS[:, 0], FREE], [0], SHUFFLED),
        (np.c_[SETTINGS.round(1), FREE.round(1)], [0, 1, 2], SHUFFLED),
        (SETTINGS, [0, 1, 2], SHUFFLED),
        (np.c_[SETTINGS, np.arange(400) % 10], [0, 1, 2], slice(None)),
    ],
    ids=["two settings", "one setting", "rounded", "replicates", "series in runs"],
)
def test_batches_are_found_from_their_settings(x, columns, order):
    found, groups = equal_inputs(x[order])
    assert found.tolist() == columns
    assert len(set(groups)) == len(set(zip(groups, BATCH[order], strict=True))) == 40


@pytest.mark.parametrize(
    "x",
    [
        FREE,
        FREE.round(1),
        np.c_[BATCH, FREE],
        np.c_[FREE.round(1), 1.8 * FREE[:, 0].round(1) + 32],
        np.c_[np.maximum(SETTINGS[:, 0], 0), FREE],
        GRID,
        np.tile(GRID, (3, 1)),
        np.c_[GRID, np.sin(9 * GRID[:, 0])],
        np.c_[SETTINGS, np.arange(400) % 10][SHUFFLED],
    ],
    ids=["free", "rounded", "codes", "units", "zeros", "grid", "repeats", "derived", "series"],
)
def test_rounding_and_designs_are_no_batches(x):
    assert equal_inputs(x) is None


@pytest.mark.parametrize(
    "x", [FREE, np.c_[FREE, np.arange(400)], np.c_[FREE, np.arange(400) // 100]]
)
def test_a_drift_shows_with_a_counter_a_month_or_neither(x):
    drift = np.random.default_rng(1).normal(0, 0.2, 400).cumsum()
    assert agree(x, FREE[:, 0] + drift, drift + FREE[:, 1])


@pytest.mark.parametrize("key", ["none", "column", "rounded column", "category", "target", "class"])
def test_sorting_gives_no_sign_even_if_the_model_misses_what_the_key_does(key):
    signs = []
    for seed in range(100):
        random = np.random.default_rng(seed)
        x, level = random.normal(size=(300, 3)), random.integers(0, 4, 300)
        x = np.c_[x, x[:, 0].round(), np.eye(4)[level]]
        misses = np.sin(3 * x[:, 0]) + level % 2 + random.normal(0, 0.3, 300)
        y = (misses > 0.5) * 1.0 if key == "class" else (misses + x[:, 1]).round(4)
        keys = {"none": 0 * y, "column": -x[:, 0], "rounded column": x[:, 3], "category": level}
        order = np.argsort(keys.get(key, y), kind="stable")
        signs.append(agree(x[order], y[order], misses[order]))
    assert np.mean(signs) < 0.05


@pytest.mark.parametrize("x", [GRID, np.linspace(0, 9, 400)[:, None]])
def test_smooth_misses_on_a_grid_give_no_sign(x):
    assert not agree(x, np.sin(x[:, -1]), np.cos(x[:, -1]))
