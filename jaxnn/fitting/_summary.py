"""What a table fit chose, in words."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from jaxnn._checks import counted
from jaxnn._data.outliers import far_out
from jaxnn._data.samples import has_target
from jaxnn.fitting import _policy as policy
from jaxnn.fitting._fit import Fit
from jaxnn.networks.layers import short_name
from jaxnn.training._members import Members


def summary(fit: Fit) -> str:
    committee, rows = fit.committee, fit.setup.rows
    count, shares = len(committee.members), committee.weights / committee.weights.sum()
    head = f"{len(rows):,} rows of {len(rows.samples.columns.labels)} columns, "
    head += f"the mean of {count} members, each made of:" if count > 1 else "one network:"
    lines = map(_account, committee.candidates, shares)
    repairs = list(_repairs(fit))
    override = ["To take such cells as they stand, pass repair=False."] * bool(
        repairs or fit.set_aside
    )
    labels = [each.labels for each in committee.candidates if "engine" in each.labels]
    engines = [f"{each['trainer'][0]} ran on {each['engine'][0]}." for each in labels]
    notes = [*_reading(fit), *_far_targets(fit), *repairs, *_errors(fit), *override]
    return "\n".join([head, *lines, *engines, *notes])


def _account(members: Members, share: float) -> str:
    """What was trained, and why it stopped."""
    labels = members.labels
    parts = [short_name(members.net), labels["trainer"][0]]
    for name in ("epochs", "effective_parameters"):
        if name in labels:
            parts.append(f"{np.median(labels[name]):.0f} {name.replace('_', ' ')}")
    ends = ", ".join(f"{end} ({count})" for end, count in Counter(labels["status"]).most_common())
    return f"  {share:4.0%}  {', '.join(parts)}; stopped by {ends}"


def _reading(fit: Fit) -> Iterator[str]:
    """What was left out, and how the columns were read."""
    samples, x = fit.setup.rows.samples, fit.setup.rows.x
    columns, sources = samples.columns, samples.columns.sources
    if lacking := int(np.sum(~has_target(samples.y, samples.classes))):
        yield f"Left out: {counted(lacking, 'row')} without a target."
    if weightless := np.count_nonzero(samples.weight == 0):
        yield f"Left out: {counted(weightless, 'row')} without weight."
    if columns.empty:
        listed = columns.listed(columns.empty)
        yield f"Left out: {counted(len(columns.empty), 'empty column')}, {listed}."
    varying = sources[np.not_equal(fit.inputs.scaling.gain, 0)]
    if constant := sorted(set(sources.tolist()) - {*varying.tolist(), *columns.gaps}):
        yield f"Constant, and so ignored: {columns.listed(constant)}."
    if gaps := [column for column in columns.gaps if column not in columns.empty]:
        cells = int(np.isnan(x[:, np.searchsorted(sources, gaps)]).sum())
        how = (
            "Filled with the mean and flagged"
            if fit.inputs.block.flagged
            else "Filled with the mean"
        )
        yield f"{how}: {counted(cells, 'missing cell')} in {columns.listed(gaps)}."
    if categorical := [column for column, levels in enumerate(columns.categories) if levels]:
        levels = sum(len(each or ()) for each in columns.categories)
        yield f"Read as categories, with {levels:,} levels in all: {columns.listed(categorical)}."
    if columns.dates:
        listed = columns.listed(column for column, _ in columns.dates)
        yield f"Read as the time and its phase in the day, week and year: {listed}."
    # Only the caller knows whether a frame's repeated whole numbers are amounts or codes.
    amounts = np.flatnonzero(columns.amounts & bool(columns.names))
    dates = dict(columns.dates)
    codes = [sources[i] for i in amounts if sources[i] not in dates and _may_be_codes(x[:, i])]
    if codes:
        yield f"Read as amounts: {columns.listed(codes)}. Declare any codes as categories."


def _far_targets(fit: Fit) -> Iterator[str]:
    """Only the caller knows whether a far target that recurs is a code, or a rare event."""
    rows = fit.setup.rows
    for targets in rows.y.T if rows.samples.classes is None else []:
        if (found := far_out(targets)) and not found.is_slip:
            yield (
                f"Kept: {counted(len(found.rows), 'target')} far out, such as "
                f"{targets[found.rows[0]]:.6g}. If that means unknown, replace it by NaN."
            )


def _may_be_codes(values: np.ndarray) -> bool:
    if ((values := values[~np.isnan(values)]) % 1).any():
        return False
    distinct = len(np.unique(values))
    return distinct in policy.CODE_VALUES and 2 * distinct <= len(values)


def _repairs(fit: Fit) -> Iterator[str]:
    rows, columns = fit.setup.rows, fit.setup.rows.samples.columns
    for column, spelling, level in columns.spellings:
        if spelling.strip() != level:
            yield f"In {columns.listed([column])}, {spelling!r} is read as {level!r}."
    for _, spelling, label in rows.samples.output_columns.spellings:
        yield f"The label {spelling!r} is read as {label!r}."
    for index, (wild, _, _) in rows.far.items():
        first, used = wild[0], np.isin(wild, rows.places).any()
        others = f" and {counted(len(wild) - 1, 'more row')}" if len(wild) > 1 else ""
        yield (
            f"Bounded: {columns.listed([columns.sources[index]])}, which lies far out in row "
            f"{first} ({columns.shown(index, rows.samples.x[first, index])}){others}."
            + ("" if used else f" {'Those rows are' if others else 'That row is'} left out.")
        )


def _errors(fit: Fit) -> Iterator[str]:
    """The error to expect comes first, and each says which question it answers."""
    together, columns = fit.setup.rows.together, fit.setup.rows.samples.columns
    if fit.held_out is None:
        yield "There were too few rows to hold any out."
    elif together is None:
        yield f"On held-out rows: {_score(fit)}."
    elif fit.ahead:
        yield f"On later rows ({together.reason}): {_score(fit)}. Expect that for the future."
    elif together.in_time:
        yield f"On held-out stretches ({together.reason}): {_score(fit)}."
    else:
        yield f"On held-out groups ({together.reason}): {_score(fit)}. Expect that for new groups."
    if together and fit.at_random:
        among = "between the known ones" if together.in_time else "of the known groups"
        yield (
            f"On rows held out at random: {_score(fit.at_random)}. That holds only for rows "
            f"{among}; to fit for those, pass split_by='random'."
        )
    yield from (f"Holding out {what} was not clearly worse." for what in fit.checked)
    if fit.held:
        listed = columns.listed(columns.sources[list(fit.held)])
        yield f"Held at the end of its range, since it only advances with time: {listed}."
    if fit.set_aside:
        (places, misses), y = fit.set_aside, fit.setup.rows.samples.y
        named = ", ".join(f"row {row} ({_numbers(y[row], 6)})" for row in places)
        yield (
            f"Set aside, for a target far beyond every other error: {named}. With "
            f"{'it' if len(places) == 1 else 'them'}: {_score(fit, places, misses)}."
        )


def _score(fit: Fit, places: np.ndarray | None = None, more: np.ndarray | None = None) -> str:
    """On the held-out rows, and on the samples at `places`, whose misses are `more`."""
    assert fit.held_out is not None
    (held, outputs), rows = fit.held_out, fit.setup.rows
    if fit.setup.to_units is None:
        right = outputs.argmax(axis=1) == rows.y[held, 0]
        return f"accuracy {np.average(right, weights=rows.weight[held]):.1%}"
    squares = np.average(fit.setup.misses(held, outputs) ** 2, axis=0, weights=rows.weight[held])
    if more is not None:
        weights = np.r_[rows.weight.sum(), rows.samples.weight[places]]
        squares = np.average(np.vstack([squares, more**2]), axis=0, weights=weights)
    return f"RMSE {_numbers(np.sqrt(squares), 4)}"


def _numbers(values: np.ndarray, digits: int) -> str:
    return ", ".join(f"{value:.{digits}g}" for value in values)
