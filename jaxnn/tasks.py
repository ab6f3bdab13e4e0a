"""Small generated problems. Each returns `(x, y)`: inputs as rows, and a 1-D target."""

import numpy as np

from jaxnn._checks import positive_number, whole_number
from jaxnn._numerics import Key, numpy_generator

MAX_PARITY_BITS = 20


def parity(bits: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """Every pattern of `bits` zeros and ones, labelled 1 where the number of ones is odd."""
    if whole_number("bits", bits) > MAX_PARITY_BITS:
        raise ValueError(f"bits={bits} would make 2**{bits} rows. Use at most {MAX_PARITY_BITS}.")
    x = (np.arange(2**bits)[:, None] >> np.arange(bits)[::-1]) & 1
    return x.astype(float), x.sum(axis=1) % 2


def xor() -> tuple[np.ndarray, np.ndarray]:
    """The four rows of exclusive or."""
    return parity(2)


def circles(rows: int = 200, *, noise: float = 0.1, key: Key = 0) -> tuple[np.ndarray, np.ndarray]:
    """A ring of radius 0.5 (class 1) inside a ring of radius 1 (class 0)."""
    random = numpy_generator(key)
    y = np.arange(whole_number("rows", rows, 2)) % 2
    x = _polar(radius=1 - y / 2, angle=random.uniform(0, 2 * np.pi, rows))
    return _noisy(x, noise, random), y


def two_spirals(
    rows: int = 194, *, noise: float = 0.0, key: Key = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Two interlocked spirals of three turns within [-1, 1].

    The defaults give Lang and Witbrock's (1988) points, divided by their radius of 6.5.
    """
    index = np.arange(whole_number("rows", rows, 4))
    y = 1 - index % 2
    along = index // 2 / ((rows - 1) // 2)
    x = _polar(radius=(2 * y - 1) * (1 - along * 96 / 104), angle=6 * np.pi * along)
    return _noisy(x, noise, numpy_generator(key)), y


def sine(
    rows: int = 100, *, periods: float = 1.0, noise: float = 0.0, key: Key = 0
) -> tuple[np.ndarray, np.ndarray]:
    """y = sin(π · periods · x) at evenly spaced x in [-1, 1]."""
    x = np.linspace(-1, 1, whole_number("rows", rows, 2))
    y = np.sin(np.pi * positive_number("periods", periods) * x)
    return x[:, None], _noisy(y, noise, numpy_generator(key))


def _polar(radius: np.ndarray, angle: np.ndarray) -> np.ndarray:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def _noisy(values: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    return random.normal(values, positive_number("noise", noise, or_zero=True))
