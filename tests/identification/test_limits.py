import numpy as np
import pytest
from scipy.signal import lfilter

import jaxnn
from benchmarks import systems
from jaxnn.identification._lags import Lags
from jaxnn.identification._limits import Limit, find_limits, limited


def vessel(ticks, seed, size=1.0):
    """A level that stays between empty (0) and full (3)."""
    u, y = size * systems.smooth_noise(np.random.default_rng(seed), ticks, 0.1), np.ones(ticks)
    for t in range(1, ticks):
        y[t] = np.clip(0.9 * y[t - 1] + 0.2 * u[t - 1] + 0.15, 0, 3)
    return u, y


def limits_of(u, y):
    return find_limits([(u[:, None] / u.std(), y[:, None])], Lags((0, 1, 2), (1, 2)))


def test_both_ends_of_a_vessel_are_found():
    assert limits_of(*vessel(600, 0)) == (Limit(0, 1, 3.0), Limit(0, -1, 0.0))


LEVELS = np.repeat(np.random.default_rng(0).choice([0.0, 0.3, 0.6, 1.0], 60), 40)
STEPS = np.repeat(np.random.default_rng(0).choice([0.0, 1.0], 30), 80)


@pytest.mark.parametrize(
    "record",
    [
        (STEPS, lfilter([0, 0.5], [1, -0.5], STEPS)),
        (STEPS, lfilter([0] * 9 + [0.1], [1, -0.9], STEPS).round(2)),
        (STEPS, np.round(20.4 * lfilter([0, 0.3], [1, -0.7], STEPS))),
        (LEVELS, np.round(50 * lfilter([0, 0.3], [1, -0.7], LEVELS**2))),
        (LEVELS, np.round(50 * lfilter([0, 0.3], [1, -0.7], LEVELS**0.5))),
        (STEPS, lfilter(np.ones(8), 1, STEPS)),
        systems.record(systems.duffing, 500, 0.02, 0),
        systems.record(systems.servo, 5000, 0, 0),
    ],
    ids=["settles", "late", "rounded", "convex", "concave", "moving sum", "noisy", "encoder"],
)
def test_an_output_that_only_rests_at_its_extreme_has_no_limit(record):
    assert limits_of(*record) == ()


def test_limits_clip_their_own_output_and_side():
    net = limited(jaxnn.Select(2, [0, 1]), (Limit(1, 1, 2.0), Limit(0, -1, -1.0)))
    found = net.apply((), [[5, 5], [-5, -5], [0.1, 0.2]])
    np.testing.assert_array_equal(found, np.float32([[5, 2], [-1, -5], [0.1, 0.2]]))


def test_a_fit_says_its_limits_and_keeps_to_them_on_a_stronger_input(tmp_path):
    fixed = {"input_delays": [1], "feedback_delays": [1], "neurons": 2, "penalty": 30, "members": 2}
    jaxnn.save(jaxnn.fit_dynamics(*vessel(600, 0), **fixed), tmp_path / "vessel")
    model, (u, y) = jaxnn.load(tmp_path / "vessel"), vessel(300, 1, size=1.5)
    assert "y never goes above 3.\ny never goes below 0." in repr(model)
    np.testing.assert_allclose(model.free_run(u[1:], past=(u[:1], y[:1])), y[1:], atol=0.02)
    assert "never goes" not in repr(jaxnn.fit_dynamics(*vessel(600, 0), limits=False, **fixed))
