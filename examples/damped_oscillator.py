"""A damped oscillator as a continuous-time network: first written down, then learned.

The equation x″ = -kx - cx′ is an integrator in a loop, d(x, x′)/dt = A·(x, x′).
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import jaxnn
from jaxnn import plot

STIFFNESS, DAMPING, DURATION = 4.0, 0.4, 10.0


def exact(t):
    """The position and the velocity after release from rest at x = 1."""
    decay = DAMPING / 2
    w = np.sqrt(STIFFNESS - decay**2)
    position = np.cos(w * t) + decay / w * np.sin(w * t)
    return np.exp(-decay * t)[:, None] * np.c_[position, -STIFFNESS / w * np.sin(w * t)]


def oscillator(slope, dt):
    return jaxnn.feedback(jaxnn.series(slope, jaxnn.integrator(2, dt, initial=[1, 0])))


def written_down(dt):
    """The network with the true matrix, and its largest error in position."""
    net = oscillator(jaxnn.Gain([[0, 1], [-STIFFNESS, -DAMPING]]), dt)
    t = np.arange(0, DURATION, dt)
    _, a = net.simulate((), steps=len(t))
    return net, abs(a[:, 0] - exact(t)[:, 0]).max()


def learned(dt=0.002, noise=0.05):
    """Learn the matrix from a noisy record of the first half of the trajectory."""
    net = oscillator(jaxnn.Dense(2, 2, bias=False), dt)
    record = np.random.default_rng(0).normal(exact(np.arange(0, DURATION / 2, dt)), noise)
    params = net.init(0, jaxnn.initializers.uniform(0.1))
    # Over several swings the loss has a minimum for each wrong frequency, so start with one.
    for seconds in (1, DURATION / 2):
        counted = np.arange(len(record)) * dt < seconds
        trainer = jaxnn.LevenbergMarquardt()
        params = jaxnn.train(
            net, params, None, record, sample_weight=counted, trainer=trainer
        ).params
    return net, params, exact(np.arange(0, DURATION, dt))


def main(picture=None):
    for dt in (0.01, 0.001):
        net, error = written_down(dt)
        print(f"Written down, dt {dt}: the largest error in position is {error:.4f}")
    fitted, params, truth = learned()
    stiffness, damping = -np.asarray(params[0]["weight"])[1]
    print(f"Learned: stiffness {stiffness:.3f} ({STIFFNESS}), damping {damping:.3f} ({DAMPING})")
    if picture:
        _, axes = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
        plot.time_response((net, ()), y=exact(np.arange(0, DURATION, dt)), ax=axes[0])
        plot.time_response((fitted, params), y=truth, ax=axes[1])
        axes[0].set_title("Written down")
        axes[1].set_title("Learned from the first five seconds")
        plt.savefig(picture, dpi=80)
    return error, stiffness, damping


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", help="save a picture to this file")
    main(parser.parse_args().picture)
