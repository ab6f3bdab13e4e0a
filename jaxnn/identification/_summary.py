"""What a fitted simulator says when it is printed."""

import numpy as np

from jaxnn._checks import counted
from jaxnn.identification._corrections import Form
from jaxnn.identification._horizons import Pool
from jaxnn.identification._lags import Lags
from jaxnn.identification._limits import Limit
from jaxnn.identification._recorded import Recorded
from jaxnn.training._members import Members


def summary(
    data: Recorded, members: Members, form: Form | None, lead: int, pools: list[Pool]
) -> str:
    """`form` is None for the caller's own network."""
    short = [len(y) for _, y in data.records if len(y) <= lead]
    left_out = f"{counted(len(short), 'record')} ({counted(sum(short), 'tick')})"
    errors = f"{_rmse(data, pools[-2:])} in free run, {_distance(pools[-2:])}"
    if pools[0].nearest == pools[0].farthest or len(pools) > 1:
        errors = f"{_rmse(data, pools[:1])} {_distance(pools[:1])}; {errors}"
    penalties = " or ".join(f"{each:g}" for each in np.unique(members.labels["penalty"]))
    lines = [
        _equation(data, form.lags) if form else members.net.outline()[0],
        *(_limit(data, limit) for limit in (form.limits if form else ())),
        f"The median of {len(members)} networks of {members.net.parameter_count} parameters "
        f"(penalty {penalties}), fitted to {data.ticks - sum(short):,} ticks. It needs "
        f"{form.lags.longest if form else lead} ticks of past.",
        *data.notes,
        *([f"Left out as too short for the delays: {left_out}."] if short else []),
        f"RMSE on held-out stretches: {errors}.",
    ]
    return "\n".join(lines)


def _rmse(data: Recorded, pools: list[Pool]) -> str:
    errors = np.concatenate([pool.errors for pool in pools]) * data.output_scaling.gain
    return " and ".join(f"{size:.4g}" for size in np.sqrt(np.mean(errors**2, axis=0)))


def _distance(pools: list[Pool]) -> str:
    nearest, farthest = min(p.nearest for p in pools), max(p.farthest for p in pools)
    if farthest == 1:
        return "one step ahead"
    return f"{nearest} to " * (nearest < farthest) + f"{farthest} ticks ahead"


def _limit(data: Recorded, limit: Limit) -> str:
    names = data.given.output_columns.names or [f"y[{i}]" for i in range(data.output_size)]
    level = data.output_scaling.on_host(np.full(data.output_size, limit.level))[limit.output]
    # Undoing the scaling leaves a rounding error, which would show in a limit of 0.
    level = np.round(level, 9 - int(np.log10(data.output_scaling.gain[limit.output]))) + 0.0
    name = "y" if data.given.flat else names[limit.output]
    return f"{name} never goes {'above' if limit.side > 0 else 'below'} {level:.10g}."


def _equation(data: Recorded, lags: Lags) -> str:
    u = ", ".join(map(str, data.given.columns.names or ["u"]))
    y = ", ".join(map(str, data.given.output_columns.names or ["y"]))
    u, y = (f"[{name}]" if "," in name else name for name in (u, y))
    return f"{y}(t) = f({', '.join(_taps(u, lags.inputs) + _taps(y, lags.feedback))})"


def _taps(name: str, delays: tuple[int, ...]) -> list[str]:
    """u(t), u(t-1), ..., u(t-9), with the middle of each long run left out."""
    shown: list[str] = []
    for d in delays:
        inside = any({d - 1, d + 1, d + far} <= set(delays) for far in (-2, 2))
        if not inside or not shown or shown[-1] != "...":
            shown.append("..." if inside else f"{name}(t-{d})" if d else f"{name}(t)")
    return shown
