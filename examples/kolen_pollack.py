"""Kolen and Pollack (1990): how the range of the starting weights decides whether XOR is learned.

A 2-2-1 logsig network learns by backpropagation with momentum. From a small range it nearly always
arrives; as the range widens, more and more runs get stuck.
"""

import argparse

import matplotlib.pyplot as plt
import optax

import jaxnn


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", default="kolen_pollack.png")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--epochs", type=int, default=10_000)
    options = parser.parse_args(arguments)

    report = jaxnn.sweep_scale(
        jaxnn.mlp([2, 2, 1], hidden="logsig", output="logsig"),
        *jaxnn.tasks.xor(),
        scales=[0.1, 0.25, 0.5, 1, 2, 4, 7, 10],
        trainer=jaxnn.Optax(optax.sgd, learning_rate=2.0, momentum=0.9),
        learning_rates=2.0,
        goal=0.01,
        epochs=options.epochs,
        splits=None,
        seeds=options.seeds,
        standardize=False,
    )
    print(report)

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    jaxnn.plot.share_converged(report, ax=left).set(xscale="log", xlim=(10, None))
    jaxnn.plot.score_by_scale(report, ax=right)
    figure.savefig(options.figure, dpi=100)


if __name__ == "__main__":
    main()
