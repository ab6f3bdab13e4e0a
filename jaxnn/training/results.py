"""What training returns: one `Run`, or the `Runs` of a population."""

import functools
from typing import Any, Self

import jax
import numpy as np

from jaxnn import _pandas as pd
from jaxnn._checks import real_number, whole_number
from jaxnn._engine.driver import drive
from jaxnn._engine.population import Population
from jaxnn._engine.programs import to_device
from jaxnn._engine.stored_keys import restore_keys
from jaxnn._engine.variants import per_member
from jaxnn._numerics import Params, precision_of, same_structure
from jaxnn._progress import until_ctrl_c
from jaxnn.trainers.gradient import TrainerLike, as_trainer
from jaxnn.training.engine import Engine
from jaxnn.training.loop import NEVER
from jaxnn.training.status import Status


class _Result:
    def __init__(self, population: Population, labels: dict[str, np.ndarray]) -> None:
        self._population, self._labels = population, labels

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached views: JAX arrays may come back in another precision."""
        return {name: vars(self)[name] for name in ("_population", "_labels")}

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C cut training short."""
        return bool((self._population.state.status == Status.INTERRUPTED.code).any())

    @property
    def engine(self) -> Engine:
        """Whether lanes or XLA ran the training, and why."""
        assert self._population.engine
        return self._population.engine

    def _view(self, values: Any) -> Any:
        """Arrays with a member axis, as this kind of result shows them.

        They are copies, so that nothing which the caller does to them changes a resumed run.
        """
        return jax.tree.map(lambda leaf: leaf.copy(), values)

    @functools.cached_property
    def params(self) -> Params:
        """The trained parameters; with validation, those of the best epoch."""
        with precision_of(self._population.job.problem.x):
            return to_device(self._view(self._population.state.kept))

    @functools.cached_property
    def last_params(self) -> Params:
        """The parameters after the last epoch, whether or not it was the best."""
        return self._view(self._population.host_state().params)

    @functools.cached_property
    def history(self) -> dict[str, np.ndarray]:
        """For each epoch, the "loss" met during it and the "validation_loss" after it."""
        return self._view(self._population.whole_history())

    @functools.cached_property
    def loss(self) -> Any:
        """The training loss of `params`."""
        return self._view(self._population.details["loss"])

    @functools.cached_property
    def validation_loss(self) -> Any:
        """The validation loss of `params`; None without validation."""
        best = self._population.state.best
        return None if best is None else self._view(best.loss)

    @functools.cached_property
    def epochs(self) -> Any:
        """The number of epochs trained."""
        return self._view(self._population.state.epoch)

    @functools.cached_property
    def best_epoch(self) -> Any:
        """The epoch that gave `params`. Epoch 0 is the start."""
        best = self._population.state.best
        return self.epochs if best is None else self._view(best.epoch)

    @functools.cached_property
    def status(self) -> Any:
        """Why training stopped, as a `Status`."""
        return self._view(np.array(list(Status), object)[self._population.state.status])

    @functools.cached_property
    def trainer_state(self) -> Any:
        """The trainer's state after the last epoch, such as Adam's moments."""
        return restore_keys(self._view(self._population.host_state().trainer_state))

    @functools.cached_property
    def details(self) -> dict[str, Any]:
        """What the trainer reports, such as the effective number of parameters."""
        return self._view({k: v for k, v in self._population.details.items() if k != "loss"})

    def resume(
        self,
        epochs: int = 0,
        *,
        trainer: TrainerLike = None,
        patience: int | None = None,
        goal: float | None = None,
        progress: bool = True,
    ) -> Self:
        """Train on, with the trainer's state and the batch order, as if never stopped.

        Args:
            epochs: Add this many to the epoch limit. An interrupted run needs none.
            trainer: The same kind of trainer with other settings, such as a lower rate.
            patience: A new patience, which also restarts what stopped early.
            goal: A new goal, which also restarts what reached the old one.
            progress: Show a progress bar on long work.
        """
        population = self._population.select(np.arange(len(self._population)))
        job, labels = population.job, self._labels
        job = job.replace(epochs=min(job.epochs + whole_number("epochs", epochs, 0), NEVER))
        reopened = [Status.EPOCH_LIMIT, Status.INTERRUPTED]
        if patience is not None:
            job = job.replace(patience=check_patience(patience, job.validation))
            reopened.append(Status.EARLY_STOP)
        if goal is not None:
            job = job.replace(goal=real_number("goal", goal))
            reopened.append(Status.GOAL)
        if trainer is not None:
            trainer = as_trainer(trainer)
            if not same_structure(trainer, population.trainers.variants[0]):
                raise ValueError(
                    "trainer may differ from the first one only in its numbers. For another "
                    "kind, call train again with these params."
                )
            trainer.check(job.problem, job.rows_per_step)
            population.trainers = per_member(trainer, len(population))
            swept = {name: value for name, value in trainer.settings().items() if name in labels}
            labels = labels | {name: np.full(len(population), v) for name, v in swept.items()}
        population.reopen(job, reopened)
        with precision_of(job.problem.x):
            until_ctrl_c(drive(population, (), progress), "Training")
        return type(self)(population, labels)


class Run(_Result):
    """One trained network."""

    def _view(self, values: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[0].copy() if leaf.ndim > 1 else leaf.item(0), values)

    @functools.cached_property
    def history(self) -> dict[str, np.ndarray]:
        whole = self._view(self._population.whole_history())
        return {name: values[: self.epochs] for name, values in whole.items()}

    def __repr__(self) -> str:
        losses = f"loss {self.loss:.4g}"
        if self.validation_loss is not None:
            losses += f", validation loss {self.validation_loss:.4g} at epoch {self.best_epoch}"
        return f"Run of {self.epochs} epochs: {losses}.\nStopped because {self.status.reason}."


class Runs(_Result):
    """A trained population. Every attribute has a leading member axis; `runs[i]` is a `Run`.

    In `history`, a member's row is NaN after it stopped.
    """

    def __len__(self) -> int:
        return len(self._population)

    def __getitem__(self, member: int) -> Run:
        one = np.array([range(len(self))[member]])
        labels = {name: values[one] for name, values in self._labels.items()}
        return Run(self._population.select(one), labels)

    def best(self) -> Run:
        """The member with the lowest validation loss, or without validation the lowest loss."""
        losses = self.loss if self.validation_loss is None else self.validation_loss
        losses = np.where(self.status == Status.DIVERGED, np.nan, losses)
        if np.isnan(losses).all():
            raise ValueError(f"Every member diverged: {Status.DIVERGED.reason}.")
        return self[int(np.nanargmin(losses))]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each member: its initializer, swept settings and seed, and how it ended."""
        columns = {**self._labels, "status": self.status.astype(str), "epochs": self.epochs}
        columns["loss"] = self.loss
        if self.validation_loss is not None:
            columns |= {"validation_loss": self.validation_loss, "best_epoch": self.best_epoch}
        for name, values in self.details.items():
            columns[name] = list(values) if values.ndim > 1 else values
        return pd.DataFrame(columns).rename_axis("member")

    def __repr__(self) -> str:
        ends = zip(*np.unique(self.status.astype(str), return_counts=True), strict=True)
        return (
            f"{len(self):,} runs, median loss {np.median(np.nan_to_num(self.loss, nan=np.inf)):.4g}"
            f". Stopped by: {', '.join(f'{status} {count:,}' for status, count in ends)}."
        )


def check_patience(patience: int | None, validation: object) -> int:
    """`patience` as a number of epochs, where None never runs out."""
    if patience is None:
        return NEVER
    if validation is None:
        raise ValueError("patience watches the validation loss. Pass validation=(x, y) as well.")
    return min(whole_number("patience", patience), NEVER)
