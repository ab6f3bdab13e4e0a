"""Do the contracts spare sound initializers, and does a health verdict foretell training?"""

import argparse
import itertools

import numpy as np
import optax
from harness import print_setting, print_table

import jaxnn
from jaxnn import initializers as init

LIMITS = [0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.2, 2.0]


def false_alarms(repeats):
    net, rows = jaxnn.mlp([4, 16, 16, 16]), []
    sound = [init.uniform(0.1), init.nielsen(), init.glorot(), init.he(), init.orthogonal()]
    for initializer in [*sound, init.nguyen_widrow(), init.lsuv()]:
        reports = (
            jaxnn.diagnose(net, initializer=initializer, only="contract", key=key)
            for key in range(repeats)
        )
        alarms = sum(bool(report.broken) for report in reports)
        rows.append({"initializer": initializer.name, "repeats": repeats, "broken": alarms})
    print_table(rows)


def against_training(epochs):
    """Gradient descent on a fixed smooth function of 16 inputs, at the best of three rates."""
    random = np.random.default_rng(0)
    x = random.normal(size=(256, 16))
    y = np.tanh(x @ random.normal(size=(16, 4)) / 4)
    y = (y - y.mean(axis=0)) / y.std(axis=0)
    arms, rows = [init.uniform(limit) for limit in LIMITS], []
    for transfer, depth in itertools.product(["tanh", "relu"], [2, 4, 8]):
        net = jaxnn.mlp([16, *[16] * depth, 4], transfer)
        runs = jaxnn.train_many(
            net,
            x,
            y,
            initializers=arms,
            seeds=8,
            trainer=jaxnn.Optax(optax.sgd, learning_rate=0.1),
            sweep={"learning_rate": [0.003, 0.03, 0.3]},
            epochs=epochs,
            progress=False,
        ).to_frame()
        # A constant predictor has a loss of 1, and so does a run that diverges.
        runs["loss"] = runs["loss"].fillna(1).clip(upper=1).mask(runs["status"] == "diverged", 1)
        medians = runs.groupby(["initializer", "learning_rate"])["loss"].median()
        row = {"network": f"{transfer}, depth {depth}"}
        for arm in arms:
            mark = "†" if jaxnn.diagnose(net, x[:32], arm, only="health").unhealthy else ""
            row[arm.name] = f"{medians[arm.name].min():.2f}{mark}"
        rows.append(row)
    print("Training loss; † marks a start that fails a health property.\n")
    print_table(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--epochs", type=int, default=150)
    arguments = parser.parse_args()
    print_setting()
    false_alarms(arguments.repeats)
    against_training(arguments.epochs)
