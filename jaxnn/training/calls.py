"""`train` and `train_many`. Both go through the same loop: `train` is a population of one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxnn.checks import real_number, whole_number
from jaxnn.initializers.lookup import InitializersLike, named_initializers
from jaxnn.losses import LossLike
from jaxnn.networks.protocol import Network, check_network, check_params
from jaxnn.numerics import Key, Params, default_float, float_type, key_words
from jaxnn.training.data import in_order_of, make_problem
from jaxnn.training.gradient import TrainerLike, as_trainer
from jaxnn.training.loop import NEVER, Job
from jaxnn.training.members import check_seeds, check_size, draw_members, swept_trainers
from jaxnn.training.population import populate, stack_trainers
from jaxnn.training.problem import Problem
from jaxnn.training.results import Run, Runs, check_patience
from jaxnn.training.trainer import Trainer


def train(
    net: Network,
    params: Params,
    x: Any,
    y: Any,
    *,
    trainer: TrainerLike = None,
    loss: LossLike = "mse",
    epochs: int = 100,
    batch_size: int | None = None,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    goal: float | None = None,
    sample_weight: Any = None,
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
    trainers = stack_trainers([as_trainer(trainer)], np.zeros(1, int), job)
    members = jax.tree.map(lambda leaf: leaf[None], (params, key_words(key)))
    return Run._train(populate(job, trainers, *members), {}, progress)._announced()


def train_many(
    net: Network,
    x: Any,
    y: Any,
    *,
    seeds: int | Iterable[int] = 32,
    initializers: InitializersLike = None,
    sweep: Mapping[str, Iterable[float]] | None = None,
    trainer: TrainerLike = None,
    loss: LossLike = "mse",
    epochs: int = 100,
    batch_size: int | None = None,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    goal: float | None = None,
    sample_weight: Any = None,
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
    runs = train_population(job, trainer, initializers, sweep, seeds, key, progress, net=net)
    return runs._announced()


def train_population(
    job: Job,
    trainer: Trainer,
    initializers: InitializersLike = None,
    sweep: Mapping[str, Any] | None = None,
    seeds: int | Iterable[int] = 1,
    key: Key = 0,
    progress: bool = False,
    folds: Sequence[tuple[Problem, Problem | None]] | None = None,
    net: Network | None = None,
) -> Runs:
    """`train_many` for a job that is already built.

    `folds` gives each seed its own training and validation data, shaped like the job's.
    `net` is the network to draw for, if the job's has lost a final squashing.
    """
    arms, variants = named_initializers(initializers), swept_trainers(trainer, sweep)
    listed = check_seeds(seeds)
    check_size(job.problem.net, len(arms) * len(variants) * len(listed))
    arm, variant, seed = np.indices((len(arms), len(variants), len(listed))).reshape(3, -1)
    trainers = stack_trainers(variants, variant, job)

    numbers = np.array(listed, np.int64)
    draws = [
        draw_members(net or job.problem.net, job.problem, each, key, numbers)
        for each in arms.values()
    ]
    draws = [draw for draw in draws for _ in variants]
    params, key_data = jax.tree.map(_end_to_end, *draws)
    del draws

    labels = {"initializer": np.array(list(arms), object)[arm]}
    for name in sweep or {}:
        labels[name] = np.array([each.settings()[name] for each in variants])[variant]
    labels["seed"] = numbers[seed]
    own_data = folds and jax.tree.map(lambda *leaves: np.stack(leaves)[seed], *folds)
    return Runs._train(populate(job, trainers, params, key_data, own_data), labels, progress)


def _end_to_end(first: Any, *others: Any) -> Any:
    return np.concatenate([first, *others]) if others else first


def train_from(
    job: Job, trainers: Sequence[Trainer], params: Params, folds: Sequence[tuple[Problem, Problem]]
) -> Runs:
    """Full-batch training of stacked `params`, each member with its own trainer and data."""
    stacked = stack_trainers(list(trainers), np.arange(len(trainers)), job)
    own_data = jax.tree.map(lambda *leaves: np.stack(leaves), *folds)
    key_data = np.tile(key_words(0), (len(trainers), 1))
    population = populate(job, stacked, jax.tree.map(np.array, params), key_data, own_data)
    return Runs._train(population, {}, progress=False)


def make_job(
    net: Network,
    x: Any,
    y: Any,
    loss: LossLike,
    dtype: Any,
    *,
    epochs: int,
    batch_size: int | None = None,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    goal: float | None = None,
    sample_weight: Any = None,
    warmup: int = 0,
    truncate: int | None = None,
) -> Job:
    """Check the arguments of `train`, and gather them."""
    problem = make_problem(
        net, x, y, loss, dtype, sample_weight=sample_weight, warmup=warmup, truncate=truncate
    )
    if not problem.net.parameter_count:
        raise ValueError("This network has no parameters to train. Add a layer to it.")
    held_out = None
    if validation is not None:
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise ValueError("validation must be a pair (x, y) of held-out inputs and targets.")
        held_x = in_order_of("validation x", validation[0], x)
        held_y = in_order_of("validation y", validation[1], y)
        held_out = make_problem(
            net, held_x, held_y, loss, dtype, warmup=warmup, prefix="validation "
        )
    return Job(
        problem,
        min(whole_number("epochs", epochs, 0), NEVER),
        None if batch_size is None else whole_number("batch_size", batch_size),
        held_out,
        check_patience(patience, validation),
        None if goal is None else real_number("goal", goal),
    )
