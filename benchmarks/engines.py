"""XLA's warm time over that of lanes, by network and members. A star: lanes by default.

python -m benchmarks.engines
"""

import contextlib
import time
from unittest import mock

import numpy as np

import jaxnn
from benchmarks.harness import print_setting, print_table
from jaxnn._engine import choice

MEMBERS = (1, 4, 16, 64)
CASES = [
    (jaxnn.mlp, (4, 8, 3), (160,), 16),
    (jaxnn.mlp, (8, 16, 1), (1024,), 32),
    (jaxnn.mlp, (8, 16, 1), (1000,), None),
    (jaxnn.mlp, (36, 16, 6), (640,), 64),
    (jaxnn.mlp, (16, 32, 32, 1), (256,), None),
    (jaxnn.mlp, (64, 64, 10), (512,), 64),
    (jaxnn.mlp, (784, 30, 10), (200,), 10),
    (jaxnn.elman, (1, 8, 1), (8, 100), None),
    (jaxnn.elman, (1, 64, 1), (16, 100), None),
]


def always_lanes():
    return mock.patch.object(choice, "_expected_gain", return_value=2)


def compare(net, samples, batch, members):
    random = np.random.default_rng(0)
    x, y = (random.normal(size=(*samples, size)) for size in (net.in_size, net.out_size))
    epochs = int(max(8, 6e7 / (np.prod(samples) * (net.parameter_count + 100))))

    def run(engine):
        with engine():
            start = time.perf_counter()
            runs = jaxnn.train_many(net, x, y, seeds=members, epochs=epochs, batch_size=batch)
        return time.perf_counter() - start, runs.engine.name

    turns = [[run(engine)[0] for engine in (jaxnn.force_xla, always_lanes)] for _ in range(5)]
    xla, lanes = np.min(turns, axis=0)
    return f"{xla / lanes:.2g}" + "*" * (run(contextlib.nullcontext)[1] == "lanes")


def main():
    print_setting("llvmlite")
    rows = []
    for make, sizes, samples, batch in CASES:
        net, name = make(sizes), f"{make.__name__} {'-'.join(map(str, sizes))}"
        row = {"network": name, "parameters": f"{net.parameter_count:,}", "batch": batch or "full"}
        rows.append(row | {count: compare(net, samples, batch, count) for count in MEMBERS})
    print_table(rows)


if __name__ == "__main__":
    main()
