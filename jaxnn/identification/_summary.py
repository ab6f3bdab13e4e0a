"""What a fitted simulator says when it is printed."""

import numpy as np

from jaxnn.identification._corrections import Form
from jaxnn.identification._lags import Lags
from jaxnn.identification._limits import Limit
from jaxnn.identification._recorded import Recorded
from jaxnn.training._members import Members


def summary(
    data: Recorded, members: Members, form: Form | None, past_length: int, pools: list[np.ndarray]
) -> str:
    """`form` is None for the caller's own network, and `pools` are errors in the data's units."""
    one_step, free_run = (
        " and ".join(f"{size:.4g}" for size in np.sqrt(np.mean(errors**2, axis=0)))
        for errors in (pools[0], np.concatenate(pools[-2:]))
    )
    penalties = " or ".join(f"{each:g}" for each in np.unique(members.labels["penalty"]))
    lines = [
        _equation(data, form.lags) if form else members.net.outline()[0],
        *(_limit(data, limit) for limit in (form.limits if form else ())),
        f"The median of {len(members)} networks of {members.net.parameter_count} parameters "
        f"(penalty {penalties}), fitted to {data.ticks:,} ticks. It needs {past_length} ticks of "
        "past.",
        f"RMSE on held-out stretches: {one_step} one step ahead; {free_run} in free run.",
    ]
    return "\n".join(lines)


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
