import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks import systems
from jaxnn.identification._spikes import find_spikes

RANDOM = np.random.default_rng(0)
U, NOISE, TICKS = RANDOM.uniform(-1, 1, 500), RANDOM.normal(0, 0.02, 500), np.arange(500)
Y = lfilter([0, 0, 0.4], [1, -0.6], np.tanh(2 * U)) + NOISE


def spikes(u, y):
    u = np.zeros((len(y), 0)) if u is None else u[:, None]
    return np.flatnonzero(find_spikes([(u, y[:, None])], 50)).tolist()


def changed(signal, cells):
    signal = signal.copy()
    signal[list(cells)] = list(cells.values())
    return signal


@pytest.mark.parametrize(
    "cells",
    [
        {100: -999},
        {0: -999},
        {499: 1e12},
        {200: -999, 201: -999},
        dict.fromkeys(range(40, 400, 50), -999),
        {100: -999, 300: Y[300] + 1},
    ],
    ids=["code", "first", "last", "pair", "repeated code", "hidden by another"],
)
def test_spikes_are_found(cells):
    assert spikes(U, changed(Y, cells)) == list(cells)


def test_a_slipped_decimal_point_is_found_within_the_range_and_beside_a_lost_sample():
    u, y = systems.record(systems.reservoirs, 1000, 0.01, 0)
    y = y + np.linspace(0, 20, 1000)
    assert spikes(u, changed(y, {700: y[700] / 10, 701: np.nan})) == [700]
    assert spikes(None, changed(y, {700: y[700] / 10})) == [700]


def test_each_output_and_record_has_its_own_spikes():
    y = np.c_[Y, changed(100 + Y, {303: 10})]
    found = find_spikes([(U[:300, None], y[:300]), (U[300:, None], y[300:])], 50)
    assert np.argwhere(found).tolist() == [[303, 1]]


IMPULSE = changed(U, {100: 20})
ALONE = changed(0 * U, {100: 1})
STEP = 1.0 * (TICKS >= 250)


@pytest.mark.parametrize(
    ("u", "y"),
    [
        (U, Y),
        (IMPULSE, lfilter([0, 0.4], [1, -0.6], IMPULSE) + NOISE),
        (IMPULSE, np.roll(IMPULSE, 30) + NOISE),
        (IMPULSE, np.roll(IMPULSE, 2) ** 3 + NOISE),
        (IMPULSE, np.tanh(np.roll(IMPULSE, 2) / 2) + NOISE / 100),
        (ALONE, np.roll(ALONE, 3) + NOISE),
        (ALONE, np.roll(ALONE, 3)),
        (STEP, np.diff(STEP, prepend=0) + NOISE),
        (U, Y + 50 * STEP),
        (None, 50 * STEP + NOISE),
        (None, lfilter([50], [1, -0.8], ALONE) + NOISE),
        (STEP, lfilter([0, 0.1], [1, -1.5, 0.6], STEP)),
        (None, 1.0 * (TICKS % 170 == 5)),
        (U, 0 * Y),
    ],
    ids=[
        *("clean", "impulse", "late echo", "cubic echo", "saturated echo", "only an impulse"),
        *("exact echo", "derivative", "step", "step alone", "kick", "overshoot", "binary", "flat"),
    ],
)
def test_what_the_plant_does_is_no_spike(u, y):
    assert spikes(u, y) == []


def test_an_impulse_does_not_excuse_any_value_after_it():
    u = changed(U, {100: 3})
    assert spikes(u, changed(lfilter([0, 0.4], [1, -0.6], u) + NOISE, {110: -999})) == [110]


def test_heavy_tailed_noise_is_seldom_taken_for_spikes():
    noises = np.random.default_rng(1).standard_t(3, (60, 500))
    assert sum(bool(spikes(U, Y - NOISE + 0.02 * noise)) for noise in noises) <= 3
