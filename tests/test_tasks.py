import numpy as np
import pytest

from jaxnn import tasks


def test_xor_and_parity():
    x, y = tasks.xor()
    assert (x.tolist(), y.tolist()) == ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    x, y = tasks.parity(5)
    assert len(np.unique(x, axis=0)) == 32
    assert (np.bitwise_xor.reduce(x.astype(int), axis=1) == y).all()
    with pytest.raises(ValueError, match="at most 20"):
        tasks.parity(64)


def test_circles_have_their_radii_and_follow_the_key():
    x, y = tasks.circles(50, noise=0)
    np.testing.assert_allclose(np.hypot(*x.T), np.where(y, 0.5, 1))
    assert (tasks.circles(key=1)[0] == tasks.circles(key=1)[0]).all()
    assert (tasks.circles(key=1)[0] != tasks.circles(key=2)[0]).all()


def test_the_sine_has_its_noise():
    x, y = tasks.sine(4000, periods=2, noise=0.1)
    assert np.std(y - np.sin(2 * np.pi * x[:, 0])) == pytest.approx(0.1, rel=0.05)


def test_the_spirals_are_lang_and_witbrocks(shared_data):
    published = np.loadtxt(shared_data / "two_spirals" / "two_spirals.txt")
    x, _ = tasks.two_spirals()
    unit = (x - x.min(axis=0)) / np.ptp(x, axis=0)
    theirs = (published[:, :2] - published[:, :2].min(axis=0)) / np.ptp(published[:, :2], axis=0)
    assert np.abs(unit[:, None] - theirs).max(axis=2).min(axis=1).max() < 1e-3
