"""The caller's records on the way in, and the model in the caller's units on the way out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnn._data.columns import Columns
from jaxnn._data.scaling import standardizer
from jaxnn._data.tables import column_names, require_aligned
from jaxnn.identification.closing import Members
from jaxnn.identification.horizons import errors_ahead, with_drift
from jaxnn.identification.lags import Lags, Recording
from jaxnn.identification.limits import Limit
from jaxnn.identification.pieces import Pieces
from jaxnn.models.dynamic import DynamicModel
from jaxnn.models.intervals import ErrorSample
from jaxnn.models.recordings import as_records, as_signal, check_lengths
from jaxnn.networks.combinators import Chain
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Network
from jaxnn.networks.steering import Median
from jaxnn.networks.wiring import Rescale

FEWEST_TICKS = 40


@dataclass(frozen=True)
class Simulators:
    """Trained members of one network, and what they were trained on and with."""

    net: Network
    trained: Members
    pieces: Pieces
    penalties: list[float]
    lags: Lags | None
    limits: tuple[Limit, ...] = ()
    integrating: bool = False


@dataclass(frozen=True)
class Recorded:
    """Standardized records, and what it takes to undo that."""

    records: list[Recording]
    input_scaling: Rescale | None
    output_scaling: Rescale
    input_names: tuple[Any, ...] | None
    output_names: tuple[Any, ...] | None
    flat: bool

    @classmethod
    def read(cls, u: Any, y: Any) -> "Recorded":
        outputs, output_names = _signals("y", y)
        inputs, input_names = (
            ([np.zeros((len(each), 0)) for each in outputs], None)
            if u is None
            else _signals("u", u)
        )
        if len(inputs) != len(outputs):
            raise ValueError(
                f"u has {len(inputs)} records but y has {len(outputs)}. Give both for each."
            )
        for index, (first, second) in enumerate(zip(inputs, outputs, strict=True)):
            place = f"[{index}]" if len(inputs) > 1 else ""
            check_lengths(f"u{place}", first, f"y{place}", second)
        for first, second in zip(as_records(u), as_records(y), strict=False):
            require_aligned({"u": first, "y": second})
        u_scaling = None if u is None else standardizer(np.concatenate(inputs))
        y_scaling = standardizer(np.concatenate(outputs))
        scaled = inputs if u_scaling is None else map(u_scaling.on_host, inputs)
        records = list(zip(scaled, map(y_scaling.on_host, outputs), strict=True))
        flat = np.ndim(as_records(y)[0]) == 1
        return cls(records, u_scaling, y_scaling.inverse(), input_names, output_names, flat)

    @property
    def input_size(self) -> int:
        return self.records[0][0].shape[1]

    @property
    def output_size(self) -> int:
        return self.records[0][1].shape[1]

    @property
    def ticks(self) -> int:
        return sum(len(y) for _, y in self.records)

    def require(self, lead: int) -> None:
        """Refuse records that leave too little once `lead` ticks have set the state."""
        for index, (_, y) in enumerate(self.records):
            if len(y) <= lead:
                raise ValueError(
                    f"Record {index} has {len(y)} ticks, and the delays alone need {lead}. Drop "
                    "it, or use shorter delays or a smaller max_lag."
                )
        if (left := self.ticks - lead * len(self.records)) < FEWEST_TICKS:
            raise ValueError(
                f"The records leave {left} ticks after the delays, and at least {FEWEST_TICKS} "
                "are needed. If rows are channels, transpose; otherwise record more."
            )

    def model(self, fitted: Simulators) -> DynamicModel:
        """The model in the caller's units, with its held-out errors."""
        net, pieces, lags = fitted.net, fitted.pieces, fitted.lags
        trained, scaled_errors = errors_ahead(net, fitted.trained, pieces)
        members, params = len(trained.folds), trained.params
        pools = [errors * self.output_scaling.gain for errors in scaled_errors]
        one_step, free_run = (
            " and ".join(f"{size:.4g}" for size in np.sqrt(np.mean(errors**2, axis=0)))
            for errors in (pools[0], np.concatenate(pools[-2:]))
        )
        pools = with_drift(pools, pieces) if fitted.integrating else pools
        past_length = lags.longest if lags else pieces.lead
        summary = (
            f"{self._equation(lags) if lags else net.outline()[0]}\n"
            f"{''.join(map(self._limit_in_words, fitted.limits))}"
            f"The median of {members} networks of {net.parameter_count} parameters (penalty "
            f"{' or '.join(f'{each:g}' for each in fitted.penalties)}), fitted to "
            f"{self.ticks:,} ticks. It needs {past_length} ticks of past.\n"
            f"RMSE on held-out stretches: {one_step} one step ahead; {free_run} in free run."
        )
        return DynamicModel(
            Chain([Ensemble(net, members, average=False), Median(members, self.output_size)]),
            (params,),
            input_scaling=self.input_scaling,
            output_scaling=self.output_scaling,
            columns=Columns((None,) * self.input_size, self.input_names),
            output_names=self.output_names,
            summary=summary,
            flat=self.flat,
            past_length=past_length,
            reach=max(
                1.0, *(float(np.abs(each).max(initial=0)) for pair in self.records for each in pair)
            ),
            errors=tuple(map(ErrorSample.of, pools)),
        )

    def _limit_in_words(self, limit: Limit) -> str:
        names = self.output_names or [f"y[{index}]" for index in range(self.output_size)]
        level = self.output_scaling.on_host(np.full(self.output_size, limit.level))[limit.output]
        # Undoing the scaling leaves a rounding error, which would show in a limit of 0.
        level = np.round(level, 9 - int(np.log10(self.output_scaling.gain[limit.output]))) + 0.0
        name = "y" if self.flat else names[limit.output]
        return f"{name} never goes {'above' if limit.side > 0 else 'below'} {level:.10g}.\n"

    def _equation(self, lags: Lags) -> str:
        u, y = (
            ", ".join(map(str, names or [default]))
            for names, default in [(self.input_names, "u"), (self.output_names, "y")]
        )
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


def _signals(name: str, data: Any) -> tuple[list[np.ndarray], tuple[Any, ...] | None]:
    records = as_records(data)
    names = column_names(records[0])
    first = as_signal(name if len(records) == 1 else f"{name}[0]", records[0])
    others = [
        as_signal(f"{name}[{i}]", each, first.shape[1], names)
        for i, each in enumerate(records[1:], 1)
    ]
    return [first, *others], tuple(names) if names else None
