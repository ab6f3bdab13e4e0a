"""Generated dynamic systems, on which the defaults of `fit_dynamics` are chosen.

Each takes a random generator and a number of ticks, and returns (u, y without noise).
"""

import numpy as np
from scipy.signal import butter, lfilter


def smooth_noise(random, ticks, cutoff):
    u = lfilter(*butter(3, cutoff), random.normal(size=ticks + 200))[200:]
    return u / u.std()


def dead_time(random, ticks):
    """A saturating actuator, 30 ticks of transport, and a second-order lag."""
    u = smooth_noise(random, ticks, 0.3)
    return u, lfilter(np.r_[np.zeros(30), 0.1], [1, -1.5, 0.6], np.tanh(1.5 * u))


def long_memory(random, ticks):
    """An irregular 40-tick impulse response, then a bend."""
    u, response = random.normal(size=ticks), np.random.default_rng(1).normal(size=40) / 40**0.5
    v = lfilter(response, 1, u)
    return u, np.tanh(v) + 0.2 * v**2


def echoes(random, ticks):
    """Two distant taps, one of which acts only through its square."""
    u, y = random.uniform(-1, 1, ticks), np.zeros(ticks)
    for t in range(45, ticks):
        y[t] = 0.5 * y[t - 1] + u[t - 20] ** 2 + 0.5 * np.sin(2 * u[t - 43])
    return u, y


def duffing(random, ticks):
    """A lightly damped spring that stiffens."""
    u, y, x, v = smooth_noise(random, ticks, 0.25), np.zeros(ticks), 0.0, 0.0
    for t in range(ticks):
        y[t] = x
        for _ in range(8):
            v += 0.06 * (0.4 * u[t] - 0.15 * v - x - 0.4 * x**3)
            x += 0.06 * v
    return u, y


def reservoirs(random, ticks):
    """A pump fills one vessel, which drains into another. Both can spill."""
    u, y, upper, lower = 1 + 0.35 * smooth_noise(random, ticks, 0.03), np.zeros(ticks), 1.0, 1.0
    for t in range(ticks):
        y[t] = lower
        upper = np.clip(upper + 0.06 * (u[t] - upper**0.5), 0, 1.8)
        lower = np.clip(lower + 0.05 * (upper**0.5 - lower**0.5), 0, 1.6)
    return u, y


def carriage(random, ticks):
    """A mass with dry friction under position control, sampled fast. The output integrates."""
    goal, u, y, x, v = (
        smooth_noise(random, ticks, 0.003),
        np.zeros(ticks),
        np.zeros(ticks),
        0.0,
        0.0,
    )
    for t in range(ticks):
        u[t], y[t] = np.clip(40 * (goal[t] - x) - 6 * v, -15, 15), x
        v += 0.004 * (u[t] - 1.5 * v - 0.8 * np.tanh(v / 0.01) + 0.1)
        x += 0.004 * v
    return u, y


def servo(random, ticks, shove=0.0):
    """A motor that repeats one path under tight control, read by an encoder.

    `shove` adds a square wave to the controller's command, which the usual record never shows.
    """
    ramps = [(0.05, 500), (0.08, 900), (0.12, 1100)]
    speed = np.hstack([np.interp(range(n), [0, 100, n - 100, n], [0, v, v, 0]) for v, n in ramps])
    goal = np.cumsum(np.resize(np.r_[speed, -speed], ticks)) / 1000
    load, u, y = 0.01 * smooth_noise(random, ticks, 0.002), np.zeros(ticks), np.zeros(ticks)
    x = v = force = 0.0
    for t in range(ticks):
        y[t] = round(x, 7)
        command = 200 * (130 * (goal[t] - y[t]) - 500 * (y[t] - y[max(t - 2, 0)]))
        u[t] = np.clip(command + shove * (t // 430 % 2), -10, 10)
        for _ in range(4):
            force += 0.4 * (u[t] - force)
            friction = 0.6 * np.tanh(v / 5e-4) * (1 + 0.15 * np.exp(-50 * abs(v)))
            v += 2.5e-4 * (0.4 * (force - friction + load[t]) - 2 * v)
            x += 2.5e-4 * v
    return u, y


# system, ticks, the noise's share of the output's standard deviation
CASES = [
    (dead_time, 2000, 0.05),
    (long_memory, 3000, 0.05),
    (echoes, 2000, 0.05),
    (duffing, 3000, 0.02),
    (reservoirs, 1000, 0.01),
    (carriage, 8000, 1e-6),
    (servo, 12_000, 0),
]


def record(system, ticks, noise, seed):
    random = np.random.default_rng(seed)
    u, y = system(random, ticks)
    return u, random.normal(y, noise * y.std())
