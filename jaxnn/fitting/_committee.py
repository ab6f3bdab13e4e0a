"""Join the trained candidates into one committee, weighted by their held-out outputs."""

import functools
from dataclasses import dataclass

import numpy as np

from jaxnn._numerics import Params
from jaxnn.fitting import _policy as policy
from jaxnn.fitting import _stacking as stacking
from jaxnn.fitting._folds import Folds
from jaxnn.networks.combinators import Branch
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Network
from jaxnn.training._members import Members, evaluate_members
from jaxnn.training.status import Status


@dataclass(frozen=True)
class Committee:
    """The result of a fit, in scaled units.

    Attributes:
        members: The networks to average.
        candidates: The members of each candidate that they are made of.
        weights: One for each candidate. Their sum calibrates the logits; in regression it is 1.
        outputs: For each validation row, the output of the members that held it out.
    """

    members: Members
    candidates: list[Members]
    weights: np.ndarray
    outputs: np.ndarray
    folds: Folds

    @property
    def unaveraged(self) -> float:
        """The share of the variance between members that is left in `outputs`."""
        return (len(self.folds.validation) - 1) / (self.folds.members - 1)

    @functools.cached_property
    def member_outputs(self) -> np.ndarray:
        """Those of every member at each validation row, (members, rows, out)."""
        rows = self.folds.validation_rows
        outputs, _ = evaluate_members(self.members, self.folds.problems(self.members.net, [rows]))
        return outputs[:, : len(rows)]

    def network(self) -> tuple[Network, Params]:
        """The mean of the members, and its parameters."""
        if len(self.members) == 1:
            return self.members.net, self.members[0].params
        return Ensemble(self.members.net, len(self.members)), self.members.params


def form_committee(trained: list[Members], folds: Folds, single: bool) -> Committee:
    """Of the candidates that did not diverge. With `single`, the best member of the best one."""
    trained = [each for each in trained if Status.DIVERGED not in each.labels["status"]]
    if not trained:
        raise FloatingPointError(f"Training diverged: {Status.DIVERGED.reason}.")
    weights, outputs = _weigh(trained, folds, single)
    members = mixed(trained, weights / weights.sum())
    if single:
        # Members are judged on all the rows, since one fold may be easier than another.
        _, losses = evaluate_members(members, folds.problems(members.net, [folds.rows]))
        members = members[[int(np.argmin(losses))]]
    return Committee(members, trained, weights, outputs, folds)


def _weigh(trained: list[Members], folds: Folds, single: bool) -> tuple[np.ndarray, np.ndarray]:
    """A weight for each candidate, and their weighted output for each validation row."""
    parts, loss = folds.validation, folds.loss
    problems = (folds.problems(each.net, parts) for each in trained)
    outputs = np.stack([folds.by_row(own) for own, _ in map(evaluate_members, trained, problems)])
    rows = folds.validation_rows
    fold = np.repeat(np.arange(len(parts)), [len(each) for each in parts])
    stack = stacking.logit_weights if loss.classifies else stacking.regression_weights

    def weights_from(among: np.ndarray) -> np.ndarray:
        a, t, weight = outputs[:, among], folds.y[rows[among]], folds.weight[rows[among]]
        t, weight = t.astype(float), weight / folds.weight.sum()
        if not single:
            return stack(a, t, weight)
        best = np.argmin([weight @ np.asarray(loss.on_columns(each.T, t.T)) for each in a])
        return np.eye(len(a))[best] * stack(a[[best]], t, weight)

    weights = weights_from(fold >= 0)
    # Weights that had seen a row would flatter the error there, and narrow the intervals.
    unseen = [weights_from(fold != i) for i in range(len(parts))] if len(parts) > 1 else [weights]
    return weights, np.einsum("rc,cro->ro", np.array(unseen)[fold], outputs)


def mixed(trained: list[Members], shares: np.ndarray) -> Members:
    """Member i is the weighted sum of every candidate's member i."""
    kept = np.flatnonzero(shares >= policy.LEAST_SHARE)
    trained, shares = [trained[i] for i in kept], shares[kept] / shares[kept].sum()
    if len(trained) == 1:
        return trained[0]
    # Several candidates are always `mlp`s with linear outputs, whose last layers take the shares.
    parts = []
    for each, share in zip(trained, shares.tolist(), strict=True):
        *hidden, last = each.params
        parts.append((*hidden, {name: share * values for name, values in last.items()}))
    net = Branch([each.net for each in trained], "sum")
    return Members(net, net.join_params(parts))
