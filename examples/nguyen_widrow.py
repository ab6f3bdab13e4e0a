"""Nguyen and Widrow (1990): spreading the hidden units over the inputs makes learning faster.

A 2-21-1 tanh network learns the surface d = 0.5·sin(πx₁²)·sin(2πx₂) by gradient descent, from their
starting weights and from U(-0.5, 0.5). Each gets its own tuned learning rate.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import optax

import jaxnn
from jaxnn import initializers as init


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", default="nguyen_widrow.png")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--epochs", type=int, default=2000)
    options = parser.parse_args(arguments)

    side = np.linspace(-1, 1, 16)
    x = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    y = 0.5 * np.sin(np.pi * x[:, 0] ** 2) * np.sin(2 * np.pi * x[:, 1])
    report = jaxnn.compare_initializers(
        jaxnn.mlp([2, 21, 1]),
        x,
        y,
        initializers=[init.nguyen_widrow(), init.uniform(0.5)],
        trainer=jaxnn.Optax(optax.sgd, learning_rate=0.03, momentum=0.9),
        learning_rates=[0.01, 0.03, 0.1, 0.3],
        goal=y.var() / 4,
        epochs=options.epochs,
        splits=None,
        seeds=options.seeds,
        standardize=False,
    )
    print(report)

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    jaxnn.plot.learning_curves(report, ax=left).set(xlim=(1, options.epochs), xscale="log")
    jaxnn.plot.share_converged(report, ax=right)
    figure.savefig(options.figure, dpi=100)


if __name__ == "__main__":
    main()
