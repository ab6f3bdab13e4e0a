"""The resident memory of one process over many fits of varying size.

python -m benchmarks.memory [--fits 1000]
"""

import argparse

import numpy as np
import psutil

import jaxnn
from benchmarks.harness import print_setting


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=1000)
    fits, random = parser.parse_args().fits, np.random.default_rng(0)
    print_setting()
    for done in range(1, fits + 1):
        x = random.normal(size=(random.integers(50, 500), random.integers(1, 30)))
        net = jaxnn.mlp([x.shape[1], 4, 1])
        jaxnn.fit_regressor(
            x, x[:, 0], net=net, trainer=jaxnn.LevenbergMarquardt(), epochs=2, progress=False
        ).predict(x)
        if done % max(1, fits // 10) == 0:
            print(f"{done} fits: {psutil.Process().memory_info().rss / 2**20:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
