"""One pass from rows to a committee: prepare, deal, train the candidates, and join them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxnn._checks import whole_number
from jaxnn._data.preparation import Preparation
from jaxnn._data.scaling import standardizer
from jaxnn._numerics import Key, default_float, numpy_generator
from jaxnn.fitting import _policy as policy
from jaxnn.fitting._candidates import Candidate, candidates
from jaxnn.fitting._committee import Committee, form_committee
from jaxnn.fitting._cross_training import cross_train
from jaxnn.fitting._folds import Folds, held_out_rows
from jaxnn.fitting._rows import Rows
from jaxnn.initializers._lookup import InitializerLike, as_initializer
from jaxnn.losses import Loss, cross_entropy, mse
from jaxnn.networks.network import Network, check_network
from jaxnn.networks.wiring import Rescale
from jaxnn.trainers.gradient import TrainerLike, as_trainer
from jaxnn.training._logits import on_logits
from jaxnn.training._members import Members
from jaxnn.transfer import purelin


class Choices(NamedTuple):
    """The caller's arguments. What is None, the policy decides."""

    split_by: str | None
    repair: bool
    members: int | None
    net: Network | None
    initializer: InitializerLike
    trainer: TrainerLike
    epochs: int | None
    key: Key
    progress: bool


@dataclass(frozen=True, eq=False)
class Setup:
    """Everything that is settled before training.

    Attributes:
        to_units: From the networks' outputs to the targets' units; None for logits.
    """

    rows: Rows
    choices: Choices
    inputs: Preparation
    to_units: Rescale | None
    folds: Folds
    candidates: list[Candidate]

    @classmethod
    def of(cls, rows: Rows, choices: Choices) -> "Setup":
        x, y, classes = rows.x, rows.y, rows.samples.classes
        inputs = Preparation.of(x, rows.weight, rows.samples.columns, rows.far, rows.gappy)
        if classes is None:
            scaling = standardizer(y, rows.weight)
            targets, loss, to_units = scaling.on_host(y), mse, scaling.inverse()
        else:
            targets, loss, to_units = y == np.arange(len(classes)), cross_entropy, None
        net, outputs = choices.net, targets.shape[1]
        if net is not None:
            if check_network("net", net).in_size == len(inputs.block.kept):
                inputs = inputs.without_flags()
            net = _checked_network(net, inputs, outputs, loss)
        z = inputs.on_host(x).astype(default_float())

        members = policy.MEMBERS if z.size < policy.FEWER_MEMBERS_CELLS else policy.FEWER_MEMBERS
        if choices.members is not None and whole_number("members", choices.members) > 1:
            members = choices.members
        random = numpy_generator(choices.key)
        together = rows.together and rows.together._replace(keys=rows.together.keys[rows.places])
        held_out = held_out_rows(y[:, 0], z.shape[1], members, random, together)
        folds = Folds.leaving(z, targets.astype(z.dtype), rows.weight, loss, held_out, members)
        plan = candidates(
            folds.size,
            z.shape[1],
            outputs,
            dependent=together is not None,
            net=net,
            trainer=None if choices.trainer is None else as_trainer(choices.trainer),
            epochs=None if choices.epochs is None else whole_number("epochs", choices.epochs),
        )
        return cls(rows, choices, inputs, to_units, folds, plan)

    def train(self) -> Iterator[Members]:
        """Each candidate's best members so far, at each of its checkpoints."""
        rule, choices = as_initializer(self.choices.initializer), self.choices
        for each in self.candidates:
            yield from cross_train(each, self.folds, rule, choices.key, choices.progress)

    def joined(self, checkpoints: list[Members]) -> Committee:
        latest = {members.net: members for members in checkpoints}
        return form_committee(list(latest.values()), self.folds, self.choices.members == 1)

    def misses(self, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Answer minus target at these rows: in the targets' units, or as probabilities."""
        if self.to_units is not None:
            return self.to_units.on_host(outputs) - self.rows.y[rows]
        from scipy.special import softmax

        return softmax(outputs, axis=1) - self.folds.y[rows]


class HeldOut(NamedTuple):
    """The outputs for some rows, from networks that were not trained on them. Rows may recur."""

    rows: np.ndarray
    outputs: np.ndarray


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained committee, and what is known of its errors.

    Attributes:
        inputs: The model's preparation, which may bound more than that of the setup.
        held_out: What stands for new rows; None if there were too few to hold any out.
        set_aside: The rows with wild targets, as positions among the samples, and their misses.
        at_random: The fit that a second validation overruled.
        checked: What kept rows together in second validations that were no worse.
        held: The inputs that stay within their range, since they only advance with time.
        ahead: `held_out` comes from networks that saw only earlier rows.
    """

    setup: Setup
    committee: Committee
    inputs: Preparation
    held_out: HeldOut | None
    set_aside: tuple[np.ndarray, np.ndarray] | None = None
    at_random: "Fit | None" = None
    checked: tuple[str, ...] = ()
    held: tuple[int, ...] = ()
    ahead: bool = False

    @classmethod
    def of(cls, setup: Setup, checkpoints: list[Members]) -> "Fit":
        committee, folds = setup.joined(checkpoints), setup.folds
        held_out = HeldOut(folds.validation_rows, committee.outputs) if folds.held_out else None
        return cls(setup, committee, setup.inputs, held_out)

    @classmethod
    def to(cls, rows: Rows, choices: Choices) -> "Fit":
        setup = Setup.of(rows, choices)
        return cls.of(setup, list(setup.train()))


def _checked_network(net: Network, inputs: Preparation, outputs: int, loss: Loss) -> Network:
    net, _ = on_logits(net, loss)
    if net.is_dynamic:
        raise ValueError("net has a state, and a table has no time. Use fit_dynamics.")
    if (net.in_size, net.out_size) != (inputs.block.out_size, outputs):
        flags = len(inputs.block.flagged)
        raise ValueError(
            f"net is {net.outline()[0]}, but the data needs {len(inputs.block.kept)} inputs (one "
            "for each numeric column and each category, and 7 for a date)"
            + (f", or {flags} more to flag missing cells," if flags else "")
            + f" and {outputs} outputs (one for each {'class' if loss.classifies else 'target'})."
        )
    last = list(net.primitives())[-1]
    if not loss.classifies and getattr(last, "transfer", purelin) != purelin:
        raise ValueError(
            f"net ends in {last.outline()[0]}, but standardized targets need a linear output."
        )
    return net
