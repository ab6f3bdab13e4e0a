"""Trained networks on their way to a model, and the best of them so far, which Ctrl-C leaves."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxnn.identification import _policy as policy
from jaxnn.identification._closing import Watcher
from jaxnn.identification._corrections import Correction, Form
from jaxnn.identification._horizons import errors_ahead, with_drift
from jaxnn.identification._lags import Lags
from jaxnn.identification._limits import limited
from jaxnn.identification._pieces import Pieces
from jaxnn.identification._recorded import Recorded
from jaxnn.identification._summary import summary
from jaxnn.models._intervals import ErrorSample
from jaxnn.models.dynamic import DynamicModel
from jaxnn.networks._simulator import Simulator, steered
from jaxnn.networks.diagrams import feedback
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.recurrent import narx
from jaxnn.training._members import Members


class Draft(NamedTuple):
    """Trained members, and the pieces of which they held stretches out.

    Attributes:
        form: None for the caller's own network.
    """

    members: Members
    pieces: Pieces
    form: Form | None = None

    @classmethod
    def of(cls, parts: list[tuple[Correction, Members]], pieces: Pieces) -> "Draft":
        """Members of several forms, as plain NARX networks of one shape."""
        first, forms = parts[0][0], [correction.form for correction, _ in parts]
        lags, size = Lags.union([form.lags for form in forms]), max(form.neurons for form in forms)
        sizes = [first.channels[0], size, first.channels[1]]
        body = narx(sizes, lags.inputs, lags.feedback, loop="open", bypass=True)
        net = feedback(limited(body, first.form.limits))
        folded = [Members(net, c.folded(each.params, lags, size), each.labels) for c, each in parts]
        form = Form(lags, size, first.form.limits, first.form.integrating)
        return cls(Members.joined(folded), pieces, form)

    def model(self, data: Recorded) -> DynamicModel:
        """The members that did not blow up, in the caller's units and with held-out errors."""
        trained, pieces, form = self
        if not (sound := _sound(trained)).any():
            raise FloatingPointError(
                "Every network blew up in free run. If the system is unstable, record it under "
                "feedback, or in several short records."
            )
        members, pools = errors_ahead(trained[sound], pieces)
        errors = [pool.errors * data.output_scaling.gain for pool in pools]
        bands = with_drift(errors, pieces) if form and form.integrating else errors
        ensemble = Ensemble(steered(members.net), len(members), average=False)
        return DynamicModel(
            Simulator.of(ensemble, policy.REACH),
            (members.params,),
            input_scaling=data.input_scaling,
            output_scaling=data.output_scaling,
            columns=data.given.columns,
            output_names=data.given.output_columns.names,
            summary=summary(data, members, form, pieces.lead, pools),
            flat=data.given.flat,
            past_length=form.lags.longest if form else pieces.lead,
            sample_time=str(data.sample_time) if data.sample_time else None,
            errors=tuple(map(ErrorSample.of, bands)),
        )


@dataclass
class BestSoFar:
    """The draft with the lowest held-out error, until a finished one replaces it."""

    draft: Draft | None = None
    error: float = np.inf

    def watcher(self, correction: Correction | None = None) -> Watcher:
        """For the training of a correction's network, or else of the caller's own."""

        def watch(members: Members, pieces: Pieces) -> None:
            error = float(np.mean(np.sqrt(np.minimum(members.labels["error"], 1))))
            if error < self.error and _sound(members).any():
                parts = [(correction, members)] if correction else []
                self.draft = Draft.of(parts, pieces) if parts else Draft(members, pieces)
                self.error = error

        return watch

    def finished(self, draft: Draft) -> Draft:
        if _sound(draft.members).any():
            self.draft, self.error = draft, 0.0
        return draft


def _sound(members: Members) -> np.ndarray:
    error = members.labels["error"]
    sound = error <= min(policy.WORST_ERROR, policy.WORST_OVER_MEDIAN * np.median(error))
    return sound & np.isfinite(members.labels["misfit"])
