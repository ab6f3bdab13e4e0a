"""The one training loop. It is pure, handles one network, and alone decides when to stop."""

from dataclasses import field
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxnn._engine.shuffle import order_seed, shuffled
from jaxnn._numerics import Key, Params, as_key
from jaxnn._struct import STATIC, Struct
from jaxnn.training.problem import Problem
from jaxnn.training.status import Status
from jaxnn.training.trainer import Step, Trainer, TrainerState

NEVER = 2**31 - 1

T = TypeVar("T")


class Job(Struct):
    """A problem, and the rules for going through it.

    Attributes:
        problem: The training data.
        epochs: Stop after this many epochs in all.
        batch_size: Rows for each step; None for all.
        validation: Held-out data. With it, the best parameters so far are kept.
        patience: Stop after this many epochs without a new lowest validation loss.
        goal: Stop once the training loss is this low.
    """

    problem: Problem
    epochs: int = NEVER
    batch_size: int | None = field(default=None, metadata=STATIC)
    validation: Problem | None = None
    patience: int = NEVER
    goal: float | None = None

    @property
    def rows_per_step(self) -> int:
        return min(self.batch_size or self.problem.rows, self.problem.rows)

    @property
    def history_names(self) -> list[str]:
        return ["loss"] if self.validation is None else ["loss", "validation_loss"]


class Best(NamedTuple):
    """The parameters with the lowest validation loss so far.

    Attributes:
        trainer_state: That of the same epoch, if the trainer makes a report from it.
    """

    params: Params
    loss: Array
    epoch: Array
    trainer_state: TrainerState


class LoopState(NamedTuple):
    """Everything that training carries from one epoch to the next. `status` is a `Status.code`."""

    params: Params
    trainer_state: TrainerState
    best: Best | None
    epoch: Array
    status: Array
    order_seed: Array

    @property
    def kept(self) -> Params:
        """The result so far: the best parameters under validation, and otherwise the latest."""
        return self.params if self.best is None else self.best.params

    @property
    def running(self) -> Array:
        return self.status == Status.RUNNING.code


def start(job: Job, trainer: Trainer, params: Params, key: Key = 0) -> LoopState:
    """The state before the first epoch. `key` sets the order of the batches."""
    epoch, trainer_state = jnp.int32(0), trainer.init(params, job.problem)
    best = None
    if job.validation is not None:
        best = _validated(job.validation, trainer, params, trainer_state, epoch)
    status = _verdict(job, params, best, epoch, converged=False)
    seed = order_seed(jax.random.key_data(as_key(key)))
    return LoopState(params, trainer_state, best, epoch, status, seed)


def advance(
    job: Job, trainer: Trainer, state: LoopState, epochs: int
) -> tuple[LoopState, dict[str, Array]]:
    """Train for up to `epochs` more epochs. The history is NaN where training had stopped."""
    return lax.scan(lambda state, _: one_epoch(job, trainer, state), state, length=epochs)


def one_epoch(job: Job, trainer: Trainer, state: LoopState) -> tuple[LoopState, dict[str, Array]]:
    """One pass over the data. A network that has stopped stays as it is."""
    params, trainer_state, loss, converged = _pass(job, trainer, state)
    epoch, best, losses = state.epoch + 1, state.best, {"loss": loss}
    if job.validation is not None and best is not None:
        latest = _validated(job.validation, trainer, params, trainer_state, epoch)
        losses["validation_loss"] = latest.loss
        best = where((latest.loss < best.loss) | jnp.isnan(best.loss), latest, best)
    status = _verdict(job, params, best, epoch, converged)

    # x·0 is NaN unless x is finite.
    sound = jnp.isfinite(loss + sum(jnp.sum(leaf * 0) for leaf in jax.tree.leaves(params)))
    after = LoopState(params, trainer_state, best, epoch, status, state.order_seed)
    halted = state._replace(status=jnp.where(state.running, Status.DIVERGED.code, state.status))
    counts = state.running & sound
    return where(counts, after, halted), {
        k: jnp.where(counts, v, jnp.nan) for k, v in losses.items()
    }


def _validated(
    validation: Problem, trainer: Trainer, params: Params, trainer_state: TrainerState, epoch: Array
) -> Best:
    reports = type(trainer).report is not Trainer.report
    return Best(params, validation.evaluate(params), epoch, trainer_state if reports else None)


def _pass(job: Job, trainer: Trainer, state: LoopState) -> Step:
    problem = job.problem
    if job.rows_per_step == problem.rows:
        return trainer.step(state.params, state.trainer_state, problem)

    def update(so_far: Step, batch: Problem, share: Array) -> Step:
        step = trainer.step(so_far.params, so_far.state, batch)
        loss = so_far.loss + share * step.loss
        return _typed_like(
            step._replace(loss=loss, converged=so_far.converged & step.converged), so_far
        )

    first = Step(state.params, state.trainer_state, jnp.zeros((), problem.dtype), jnp.bool(True))
    order = shuffled(state.order_seed, state.epoch, problem.rows)
    return problem.scan_batches(update, first, order, job.rows_per_step)


def _verdict(
    job: Job, params: Params, best: Best | None, epoch: Array, converged: Array | bool
) -> Array:
    """The first stopping rule that holds."""
    rules = {
        Status.GOAL: job.goal is not None and job.problem.evaluate(params) <= job.goal,
        Status.CONVERGED: converged,
        Status.EARLY_STOP: best is not None and epoch - best.epoch >= job.patience,
        Status.EPOCH_LIMIT: epoch >= job.epochs,
    }
    status = jnp.int32(Status.RUNNING.code)
    for reason, holds in reversed(rules.items()):
        status = jnp.where(holds, reason.code, status)
    return status


def where(condition: Array, new: T, old: T) -> T:
    """`jnp.where` for two trees, in the types of the `old` one."""
    chosen = jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)
    return _typed_like(chosen, old)


def _typed_like(new: T, old: T) -> T:
    """A loop's carry must keep its types, which not every optimizer minds."""
    return jax.tree.map(lambda a, b: jnp.asarray(a, jnp.result_type(b)), new, old)
