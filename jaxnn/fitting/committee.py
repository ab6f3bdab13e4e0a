"""Join the trained candidates into one network, weighted by their held-out outputs."""

import functools
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnn._numerics import Params
from jaxnn.fitting import stacking
from jaxnn.fitting.cross_training import Trained
from jaxnn.losses import Loss
from jaxnn.models._rows import map_rows
from jaxnn.networks.combinators import Branch
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Network
from jaxnn.training.problem import Problem
from jaxnn.training.status import Status

_LEAST_SHARE = 1e-4  # A candidate with less would only slow down every prediction.


@dataclass(frozen=True)
class Committee:
    """A trained network, in scaled units.

    Attributes:
        gain: The factor that calibrates its logits; 1 for regression.
        rows: The rows that were held out, if any.
        outputs: For each of those, the output of the members that held it out.
        unaveraged: The share of the variance between members that is left in those outputs.
        lines: Each candidate's share and account.
    """

    net: Network
    params: Params
    gain: float
    rows: np.ndarray
    outputs: np.ndarray
    unaveraged: float
    lines: list[str]


def form_committee(
    whole: Problem, candidates: Iterable[Trained], held_out: list[np.ndarray], single: bool
) -> Committee:
    """Member i is a weighted sum of every candidate's member i.

    With `single`, only the best member of the best candidate is kept.
    """
    trained = _usable(candidates)
    scored = held_out or [np.arange(whole.rows)]
    rows = np.concatenate(scored)
    inputs = [whole.x[each] for each in scored]
    outputs = np.stack([each.held_out_outputs(inputs) for each in trained])
    targets, weight = whole.y[rows].astype(float), whole.weight[rows]

    def weigh(among: np.ndarray) -> np.ndarray:
        return _weights(whole.loss, outputs[:, among], targets[among], weight[among], single)

    fold = np.repeat(np.arange(len(scored)), [len(each) for each in scored])
    weights = weigh(fold >= 0)
    # Weights that had seen a row would flatter the error there, and narrow the intervals.
    unseen = [weigh(fold != i) for i in range(len(scored))] if len(scored) > 1 else [weights]
    mixed = np.einsum("rc,cro->ro", np.array(unseen)[fold], outputs)

    net: Network
    if single:
        best = trained[int(np.argmax(weights))]
        net, params = best.net, _best_member(whole, best)
    else:
        net, params = _mixed(trained, weights / weights.sum())
    lines = [
        f"{share:4.0%}  {each.account}"
        for each, share in zip(trained, weights / weights.sum(), strict=True)
    ]
    unaveraged = (len(scored) - 1) / max(1, trained[0].ends.total() - 1)
    kept = slice(None) if held_out else slice(0)
    return Committee(
        net,
        params,
        float(weights.sum()),
        rows[kept],
        mixed[kept],
        unaveraged,
        lines,
    )


def _weights(
    loss: Loss, outputs: np.ndarray, targets: Any, weight: np.ndarray, single: bool
) -> np.ndarray:
    """A weight for each candidate. With `single`, only the best has any."""
    stack = stacking.logit_weights if loss.classifies else stacking.regression_weights
    if not single:
        return stack(outputs, targets, weight)
    best = np.argmin([weight @ np.asarray(loss.on_columns(each.T, targets.T)) for each in outputs])
    return np.eye(len(outputs))[best] * stack(outputs[[best]], targets, weight)


def _usable(candidates: Iterable[Trained]) -> list[Trained]:
    """Those that did not diverge. After Ctrl-C no more are trained."""
    usable: list[Trained] = []
    try:
        for each in candidates:
            if each.interrupted or not each.ends[Status.DIVERGED]:
                usable.append(each)
            if each.interrupted:
                raise KeyboardInterrupt
    except KeyboardInterrupt:
        if not usable:
            raise
        warnings.warn("Fitting was interrupted. The model holds what was done.", stacklevel=5)
    if not usable:
        raise FloatingPointError(f"Training diverged: {Status.DIVERGED.reason}.")
    return usable


def _best_member(whole: Problem, trained: Trained) -> Params:
    """Members are judged on all the rows, since one fold may be easier than another."""
    members = [trained.member(index) for index in range(trained.ends.total())]
    outputs = (map_rows(functools.partial(trained.net.apply, each), whole.x) for each in members)
    return members[int(np.argmin([whole.cost_of(each.T) for each in outputs]))]


def _mixed(trained: list[Trained], shares: np.ndarray) -> tuple[Network, Params]:
    members, kept = trained[0].ends.total(), np.flatnonzero(shares >= _LEAST_SHARE)
    trained, shares = [trained[i] for i in kept], shares[kept] / shares[kept].sum()
    if len(trained) == 1:
        return Ensemble(trained[0].net, members), trained[0].params
    # Several candidates are always `mlp`s with linear outputs, whose last layers take the shares.
    parts = [
        (
            *each.params[:-1],
            {name: values * float(share) for name, values in each.params[-1].items()},
        )
        for each, share in zip(trained, shares, strict=True)
    ]
    mix = Branch([each.net for each in trained], "sum")
    return Ensemble(mix, members), mix.join_params(parts)
