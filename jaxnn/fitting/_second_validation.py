"""Validate again with rows that belong together kept together, and fit by that if it is worse."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxnn._data.dependence import equal_inputs, monotone, neighbours_agree
from jaxnn._data.splits import random_folds
from jaxnn._engine.variants import PerMember
from jaxnn._numerics import numpy_generator
from jaxnn.fitting import _policy as policy
from jaxnn.fitting._committee import mixed
from jaxnn.fitting._cross_training import train_again
from jaxnn.fitting._fit import Fit, HeldOut, Setup
from jaxnn.fitting._folds import padded_size
from jaxnn.fitting._rows import Together, can_hold_out, in_order, in_time
from jaxnn.initializers._lookup import as_initializer
from jaxnn.training._members import Members, evaluate_members

Parts = list[np.ndarray]


def by_honest_folds(fit: Fit) -> Fit:
    """`fit`, or a new one if rows held out together turn out clearly harder than single ones."""
    setup = fit.setup
    for together in _signs(fit):
        if not can_hold_out(together, setup.rows.places):
            continue
        if _is_clearly_worse(fit, together):
            again = Fit.to(replace(setup.rows, together=together), setup.choices)
            return replace(again, set_aside=fit.set_aside, at_random=fit)
        what = "later rows" if together.in_time else "rows"
        fit = replace(fit, checked=(*fit.checked, f"{what} {together.reason}"))
    return fit


def looking_ahead(fit: Fit, times: np.ndarray) -> Fit:
    """`fit` with its errors on later rows, from networks that were trained on earlier ones only.

    Its own members left out a stretch each, but saw both sides of it.

    An input that only advances with time, such as a counter, leaves its range at once. It is held
    at the end of the range, unless following its trend predicts better.
    """
    fit, setup, x = replace(fit, ahead=True), fit.setup, fit.setup.rows.x
    earlier, later = _cuts(times, max(policy.FEWEST_CUTS, len(setup.folds.validation)))
    members = _rehearsal(fit, earlier, fit.committee.weights)
    following = _held_out(fit, members, later)
    order = np.argsort(times, kind="stable")
    clocks = np.flatnonzero(monotone(x[order]) & setup.rows.samples.columns.amounts)
    if clocks.size:
        views = [fit.inputs.held_within(x[rows], clocks).on_host(x) for rows in earlier]
        holding = _held_out(fit, members, later, views)
        if np.mean(_sizes(setup, holding) ** 2) <= np.mean(_sizes(setup, following) ** 2):
            inputs = fit.inputs.held_within(x, clocks)
            return replace(fit, held_out=holding, inputs=inputs, held=tuple(clocks.tolist()))
    return replace(fit, held_out=following)


def _signs(fit: Fit) -> Iterator[Together]:
    rows, samples = fit.setup.rows, fit.setup.rows.samples
    if fit.held_out is None or len(rows) < policy.FEWEST_ROWS_TO_CHECK:
        return
    order = np.argsort(rows.places)
    places, columns = rows.places[order], samples.columns
    x, y = samples.x[places], samples.y[places]
    if samples.times is not None or columns.dates:
        yield in_time(samples)
    amounts = np.flatnonzero(columns.amounts)
    if amounts.size and (found := equal_inputs(x[:, amounts])):
        keys = np.zeros(len(samples.x), int)
        keys[places] = found[1]
        names = columns.listed(columns.sources[amounts[found[0]]])
        yield Together(keys, False, f"with equal {names}")
    if samples.times is None and not columns.dates:
        held = np.argsort(order)[fit.held_out.rows]
        misses = fit.setup.misses(*fit.held_out)[np.argsort(held)]
        if neighbours_agree(x, y, np.sort(held), misses):
            yield in_order(samples) if samples.classes is None else _stretches(len(samples.x))


def _stretches(rows: int) -> Together:
    """Labels often come in runs, and then later rows are harder only for their other classes."""
    return Together(np.arange(rows) * policy.MOST_FOLDS // rows, False, "in ten unbroken stretches")


def _is_clearly_worse(fit: Fit, together: Together) -> bool:
    """Networks hold out rows in both ways at once, so that only the way differs."""
    folds, keys = fit.setup.folds, together.keys[fit.setup.rows.places]
    count = min(len(folds.validation), max(2, round(policy.PROBE_ROWS / len(keys))))
    random = numpy_generator(fit.setup.choices.key)
    if together.in_time:
        others, apart = _cuts(keys, count)
    else:
        fold = random_folds(np.zeros(len(keys)), max(count, policy.FEWEST_FOLDS), random, keys)
        apart = [np.flatnonzero(fold == i) for i in range(count)]
        others = [np.delete(folds.rows, rows) for rows in apart]
    lot = random_folds(fit.setup.rows.y[:, 0], policy.CONTROL_FOLDS, random)
    single = [rows[lot[rows] == i % policy.CONTROL_FOLDS] for i, rows in enumerate(others)]
    training = [np.setdiff1d(*pair) for pair in zip(others, single, strict=True)]
    if not all(map(len, [*training, *single, *apart])):
        return False

    weights = fit.committee.weights
    members = _rehearsal(fit, training, np.eye(len(weights))[weights.argmax()])
    easy, hard = (_held_out(fit, members, parts) for parts in (single, apart))
    a, b = _sizes(fit.setup, easy), _sizes(fit.setup, hard)
    noise = np.sqrt(a.var() / len(np.unique(easy.rows)) + b.var() / len(np.unique(hard.rows)))
    larger = np.mean(b**2) > policy.CLEARLY_WORSE**2 * np.mean(a**2)
    return bool(larger and b.mean() - a.mean() > policy.STANDARD_ERRORS * noise)


def _cuts(times: np.ndarray, count: int) -> tuple[Parts, Parts]:
    """For each of so many moments, the rows before it, and a stretch of those from it on."""
    order, distinct = np.argsort(times, kind="stable"), np.unique(times)
    shares = np.linspace(*policy.CUTS, 2 * count + 1)[1::2]
    places: np.ndarray = (shares * len(times)).astype(int)
    moments = times[order[places]].clip(distinct[1], None)
    cuts, ahead = np.searchsorted(times[order], moments), round(policy.AHEAD * len(times))
    return [order[:cut] for cut in cuts], [order[cut : cut + ahead] for cut in cuts]


def _rehearsal(fit: Fit, training: Parts, weights: np.ndarray) -> Members:
    """The fit's candidates, trained as long as it chose to, with one member for each part."""
    setup, choices = fit.setup, fit.setup.choices
    size = max(setup.folds.size, *map(len, training))  # The fit's own size is compiled already.
    folds = replace(setup.folds, training=training, size=size, members=len(training))
    rule, plan = as_initializer(choices.initializer), {each.net: each for each in setup.candidates}
    used = np.flatnonzero(weights >= policy.REHEARSED_SHARE * weights.sum())
    trained = [
        train_again(plan[each.net], each, folds, rule, choices.key, choices.progress)
        for each in (fit.committee.candidates[i] for i in used)
    ]
    return mixed(trained, weights[used] / weights[used].sum())


def _held_out(fit: Fit, members: Members, parts: Parts, views: Parts | None = None) -> HeldOut:
    """Member i's outputs on part i, whose inputs may be its own view of all the rows."""
    folds, size = fit.setup.folds, padded_size(parts)
    own = [replace(folds, x=x) for x in views] if views else [folds] * len(parts)
    problems = [
        each.problem(members.net, rows, size) for each, rows in zip(own, parts, strict=True)
    ]
    outputs, _ = evaluate_members(members, PerMember(problems, np.arange(len(parts))))
    scale = fit.committee.weights.sum()
    return HeldOut(np.concatenate(parts), scale * folds.by_row(outputs, parts))


def _sizes(setup: Setup, held_out: HeldOut) -> np.ndarray:
    """The length of each miss, with each output in its standard deviations."""
    gain = np.array(setup.to_units.inverse().gain) if setup.to_units else 1
    return np.linalg.norm(setup.misses(*held_out) * gain, axis=1)
