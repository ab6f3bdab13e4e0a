import numpy as np
import pytest

from jaxnn._data.outliers import far_out, standing_alone

TAILS = {
    "normal": lambda random, n: random.normal(50, 10, n),
    "lognormal": lambda random, n: random.lognormal(0, 1.5, n),
    "pareto": lambda random, n: random.pareto(1.5, n),
    "counts": lambda random, n: random.poisson(0.3, n).astype(float),
    "claims": lambda random, n: (random.random(n) < 0.2) * random.lognormal(0, 1.5, n),
}


def test_a_power_law_loses_its_largest_value_at_the_stated_chance():
    samples = 1 + np.random.default_rng(0).pareto(1.0, (4000, 90))
    share = np.mean([standing_alone(each, chance=0.05).size for each in samples])
    assert share == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("wild", [[7], [7, 200], [7, 8, 200]])
def test_up_to_three_wild_errors_are_found(wild):
    sizes = np.abs(np.random.default_rng(0).normal(size=400))
    sizes[wild] = 9999
    assert standing_alone(sizes).tolist() == wild


@pytest.mark.parametrize("tail", TAILS.values(), ids=TAILS)
def test_a_real_tail_is_seldom_far_out(tail):
    random = np.random.default_rng(0)
    assert np.mean([far_out(tail(random, 300)) is not None for _ in range(300)]) <= 0.02


@pytest.mark.parametrize(
    "ordinary",
    [np.linspace(-3, 3, 300), np.arange(300.0) % 5, np.arange(300.0) % 30 == 0],
    ids=["amounts", "scale", "flag"],
)
@pytest.mark.parametrize("rows", [[7], list(range(1, 21))], ids=["slip", "code"])
def test_9999_is_far_out_and_the_ordinary_values_are_within_the_bounds(ordinary, rows):
    values = ordinary.astype(float)
    values[rows], values[299] = 9999, np.nan
    found = far_out(values)
    assert (found.rows.tolist(), found.is_slip) == (rows, len(rows) == 1)
    assert found.low < ordinary.min() < ordinary.max() < found.high < 20


def test_three_different_wild_values_are_found_together():
    assert far_out(np.r_[9999, -999, 50, np.linspace(0, 1, 97)]).rows.tolist() == [0, 1, 2]


def test_a_common_far_level_and_a_rare_flag_are_not_wild():
    assert far_out(np.tile([0.0, 1, 2, 1000], 50)) is None
    assert far_out(np.eye(1, 200)[0]) is None
