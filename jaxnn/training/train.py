"""`train` and `train_many`. Both go through the same loop: `train` is a population of one."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from jaxnn._checks import real_number, whole_number
from jaxnn._data import Records
from jaxnn._numerics import Key, Params, default_float, float_type, key_words
from jaxnn._progress import until_ctrl_c
from jaxnn.initializers._lookup import InitializersLike
from jaxnn.losses import LossLike
from jaxnn.networks.network import Network, check_network, check_params
from jaxnn.trainers.gradient import TrainerLike, as_trainer
from jaxnn.training._draws import Sweep, draw_grid
from jaxnn.training._members import Members, train_members
from jaxnn.training._reading import make_problem, read_for
from jaxnn.training.loop import NEVER, Job
from jaxnn.training.results import Run, Runs, check_patience


def train(
    net: Network,
    params: Params,
    x: Records | None,
    y: Records,
    *,
    trainer: TrainerLike = None,
    loss: LossLike = "mse",
    epochs: int = 100,
    batch_size: int | None = None,
    validation: tuple[Records | None, Records] | None = None,
    patience: int | None = None,
    goal: float | None = None,
    sample_weight: Records | None = None,
    warmup: int = 0,
    truncate: int | None = None,
    key: Key = 0,
    progress: bool = True,
) -> Run:
    """Train one network from `params`. The data is used as given, without scaling.

    Ctrl-C stops training and returns what was done.

    Args:
        net: The network.
        params: Its starting parameters, from `net.init`.
        x: Inputs, (rows, in). For a dynamic network: one record (T, in), an array
            (records, T, in), a list of records of any lengths, or None if it has no input.
        y: Targets, laid out like `x`. Under cross-entropy, labels from 0 or probabilities.
        trainer: A trainer or an Optax optimizer. The default is Adam at a rate of 0.01.
        loss: A name from `jaxnn.losses`, or your own function of one example's (outputs, targets).
        epochs: The most passes over the data.
        batch_size: Rows (or records) for each step, reshuffled every epoch; None for all.
        validation: Held-out `(x, y)`. The parameters with its lowest loss are returned.
        patience: Stop after this many epochs without a lower validation loss.
        goal: Stop once the training loss is this low.
        sample_weight: A weight for each row, or for each tick of each record.
        warmup: Leave the first ticks of each record out of the loss.
        truncate: Backpropagate through time only within stretches of this many ticks.
        key: Sets the order of the batches.
        progress: Show a progress bar on long work.

    Examples:
        >>> net, (x, y) = jaxnn.mlp([2, 4, 1]), jaxnn.tasks.xor()
        >>> run = jaxnn.train(net, net.init(0), x, y, epochs=2000, goal=1e-3)
        >>> print(run.status, net.apply(run.params, x)[:, 0] > 0.5)
        goal [False  True  True False]
    """
    params = check_params(check_network("net", net), params)
    job = make_job(
        net,
        x,
        y,
        loss,
        float_type(params),
        epochs=epochs,
        batch_size=batch_size,
        validation=validation,
        patience=patience,
        goal=goal,
        sample_weight=sample_weight,
        warmup=warmup,
        truncate=truncate,
    )
    alone = Members(net, params, keys=key_words(key))[np.newaxis]
    training = train_members(alone, job, as_trainer(trainer), progress=progress)
    (runs,) = until_ctrl_c(training, "Training")
    return Run(runs._population, {})


def train_many(
    net: Network,
    x: Records | None,
    y: Records,
    *,
    seeds: int | Iterable[int] = 32,
    initializers: InitializersLike = None,
    sweep: Sweep | None = None,
    trainer: TrainerLike = None,
    loss: LossLike = "mse",
    epochs: int = 100,
    batch_size: int | None = None,
    validation: tuple[Records | None, Records] | None = None,
    patience: int | None = None,
    goal: float | None = None,
    sample_weight: Records | None = None,
    warmup: int = 0,
    truncate: int | None = None,
    key: Key = 0,
    progress: bool = True,
) -> Runs:
    """Train a member for each initializer, combination of swept settings, and seed, in that order.

    With `k = jax.random.fold_in(key, seed)`, a member equals, up to rounding,
    `train(net, net.init(k, initializer, inputs=x), x, y, key=k, ...)`, where `inputs` holds the
    samples that count. So members that share a seed share their base random numbers and their
    batches. The remaining arguments are those of `train`.

    Args:
        net: The network.
        x: Inputs.
        y: Targets.
        seeds: How many seeds, counted from 0, or a list of them.
        initializers: One, a list, or a dict by name. The default is Glorot uniform.
        sweep: Values to try for the trainer's settings: {"learning_rate": [0.01, 0.1]}.
        key: The key into which the seeds are folded.

    Examples:
        >>> net, (x, y) = jaxnn.mlp([2, 4, 1]), jaxnn.tasks.xor()
        >>> runs = jaxnn.train_many(net, x, y, seeds=10, initializers=["±0.1", "±0.5"])
        >>> runs.history["loss"].shape
        (20, 100)
    """
    job = make_job(
        check_network("net", net),
        x,
        y,
        loss,
        default_float(),
        epochs=epochs,
        batch_size=batch_size,
        validation=validation,
        patience=patience,
        goal=goal,
        sample_weight=sample_weight,
        warmup=warmup,
        truncate=truncate,
    )
    trainer = as_trainer(trainer)
    trainer.check(job.problem, job.rows_per_step)
    members, trainers = draw_grid(net, job, trainer, initializers, sweep, seeds, key)
    (runs,) = until_ctrl_c(train_members(members, job, trainers, progress=progress), "Training")
    return runs


def make_job(
    net: Network,
    x: Records | None,
    y: Records,
    loss: LossLike,
    dtype: DTypeLike,
    *,
    epochs: int,
    batch_size: int | None = None,
    validation: tuple[Records | None, Records] | None = None,
    patience: int | None = None,
    goal: float | None = None,
    sample_weight: Records | None = None,
    warmup: int = 0,
    truncate: int | None = None,
) -> Job:
    """Check the arguments of `train`, and gather them."""
    samples = read_for(net, loss, x, y, sample_weight)
    problem = make_problem(net, loss, samples, dtype, warmup, truncate)
    if not problem.net.parameter_count:
        raise ValueError("This network has no parameters to train. Add a layer to it.")
    held_out = None
    if validation is not None:
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise ValueError("validation must be a pair (x, y) of held-out inputs and targets.")
        held = read_for(net, loss, *validation, training=samples)
        held_out = make_problem(net, loss, held, dtype, warmup)
    return Job(
        problem,
        min(whole_number("epochs", epochs, 0), NEVER),
        None if batch_size is None else whole_number("batch_size", batch_size),
        held_out,
        check_patience(patience, validation),
        None if goal is None else real_number("goal", goal),
    )
