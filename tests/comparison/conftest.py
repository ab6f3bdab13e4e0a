"""Nearly every study here has the same network and shapes, so that it compiles once."""

import numpy as np
import optax
import pytest

import jaxnn
from jaxnn import initializers as init


@pytest.fixture(scope="session")
def arguments():
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 2)) * [1, 50] + [0, 1000]
    return {
        "net": jaxnn.mlp([2, 3, 1]),
        "x": x,
        "y": 500 + 40 * np.tanh(x[:, 0]) + (x[:, 1] - 1000) / 5 + random.normal(size=60),
        "initializers": {"a": init.uniform(0.5), "b": init.uniform(0.5), "huge": init.uniform(30)},
        "trainer": jaxnn.Optax(optax.sgd, learning_rate=0.1),
        "learning_rates": [0.02, 0.1],
        "splits": 6,
        "seeds": 2,
        "epochs": 30,
        "progress": False,
    }


@pytest.fixture(scope="session")
def compare(arguments):
    return lambda **changes: jaxnn.compare_initializers(**arguments | changes)


@pytest.fixture(scope="session")
def report(compare):
    return compare()


@pytest.fixture
def plan(compare, monkeypatch):
    """The study that a call would train."""

    def planned(**changes):
        with monkeypatch.context() as patch:
            patch.setattr("jaxnn.comparison._running.Study.run", lambda *_: ())
            patch.setattr("jaxnn.comparison.compare.Report", lambda all_facts, done, study: study)
            return compare(**changes)

    return planned
