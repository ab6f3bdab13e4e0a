"""`fit_dynamics`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from jaxnn._checks import positive_number, whole_number
from jaxnn._data.tables import Records
from jaxnn._engine.devices import local_devices, preferring_cpu
from jaxnn._numerics import Key, Params, as_key, numpy_generator
from jaxnn._progress import progress_bar
from jaxnn.identification import _policy as policy
from jaxnn.identification._closing import Watcher, train_in_stages
from jaxnn.identification._drafts import BestSoFar, Draft
from jaxnn.identification._lags import Lags, candidate_lags
from jaxnn.identification._limits import Limit, find_limits
from jaxnn.identification._pieces import Pieces
from jaxnn.identification._recorded import Recorded
from jaxnn.identification._search import finalists, penalties_to_try, try_penalties
from jaxnn.initializers.fixed_scale import uniform
from jaxnn.models.dynamic import DynamicModel
from jaxnn.networks._simulator import memory_length
from jaxnn.networks.dynamics import check_delays
from jaxnn.networks.network import Network, check_network
from jaxnn.training._members import Members

Delays = Sequence[int] | int | None


def fit_dynamics(
    u: Records | None,
    y: Records,
    *,
    max_lag: int = 50,
    input_delays: Delays = None,
    feedback_delays: Delays = None,
    neurons: int | None = None,
    penalty: float | None = None,
    members: int | None = None,
    limits: bool = True,
    repair: bool = True,
    net: Network | None = None,
    key: Key = 0,
    progress: bool = True,
) -> DynamicModel:
    """Fit a simulator to recorded inputs and outputs, sampled evenly.

    NARX networks are trained open loop, and then on their own simulation error. Whatever you do
    not fix is chosen by free-run error on held-out stretches of the records. Ctrl-C returns the
    best model so far, with a warning.

    A lost output (NaN) stays out of the loss. A lost input, or a gap in the index, splits a record.

    Args:
        u: The inputs, (ticks,) or (ticks, channels); a list of such records; or None to forecast.
        y: The outputs, laid out like `u`. Row t of each is the same moment.
        max_lag: The longest delay to consider, dead time included.
        input_delays: The delays of u, from 0 up.
        feedback_delays: The delays of y, from 1 up.
        neurons: The number of tanh neurons.
        penalty: The precision of the prior on the weights, in units of the mean squared error.
            By default 0.1 and 3 are tried, and on short records 30.
        members: How many networks to take the median of: up to 24, or 4 on long records.
        limits: Keep an output within a hard limit that the records show it pressing against.
        repair: Treat a lone spike in an output as a lost sample, and name it in the summary.
        net: A dynamic network of your own to train, from standardized u to standardized y. If it
            has a hidden state, the first `max_lag` ticks of each record only run that state in.
        key: Sets the starting weights.
        progress: Show a progress bar on long work.

    References:
        Hagan, Demuth, Beale and De Jesús, *Neural Network Design*, 2nd edition, chapter 14.

    Examples:
        >>> import numpy as np, jaxnn
        >>> u = np.random.default_rng(0).uniform(-1, 1, 100)
        >>> y = np.convolve(u, 0.5 ** np.arange(40))[:100]  # y(t) = u(t) + y(t - 1) / 2
        >>> model = jaxnn.fit_dynamics(
        ...     u, y, input_delays=[0], feedback_delays=[1], neurons=1, penalty=1, members=2
        ... )
        >>> print(model.free_run([1, 1, 1], past=([0], [0])).round(2))
        [1.   1.5  1.75]
    """
    if whole_number("max_lag", max_lag) > policy.MAX_LAG:
        raise ValueError(
            f"max_lag={max_lag} is past the limit of {policy.MAX_LAG}. Resample more coarsely."
        )
    penalty = None if penalty is None else positive_number("penalty", penalty, or_zero=True)
    neurons = None if neurons is None else whole_number("neurons", neurons)
    members = None if members is None else whole_number("members", members)
    if net is not None and any(
        each is not None for each in (input_delays, feedback_delays, neurons)
    ):
        raise ValueError("net has its own delays and size. Leave those arguments out.")
    inputs, outputs = _delays(input_delays, feedback_delays, u is not None)
    data, best = Recorded.read(u, y, max([max_lag, *inputs]), repair), BestSoFar()

    def train() -> Draft:
        if net is not None:
            own = check_network("net", net)
            return _fit_own(data, own, max_lag, penalty, members, key, progress, best)
        candidates = _lags(data, max_lag, inputs, outputs)
        found = find_limits(data.records, candidates[0]) if limits else ()
        return _fit_narx(data, candidates, neurons, found, penalty, members, key, progress, best)

    # A fast-sampled system lives in the last digits of its samples. A TPU has no float64.
    with preferring_cpu(), jax.enable_x64(local_devices()[0].platform != "tpu"):
        try:
            return train().model(data)
        except KeyboardInterrupt:
            if best.draft is None:
                raise
        note = "The fit was interrupted. This is the best model so far."
        warnings.warn(note, stacklevel=2)
        return best.draft.model(replace(data, notes=[*data.notes, note]))


def _delays(
    input_delays: Delays, feedback_delays: Delays, has_input: bool
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    for name, delays in [("input_delays", input_delays), ("feedback_delays", feedback_delays)]:
        if isinstance(delays, int) and delays > 1:
            raise ValueError(
                f"{name}={delays} is ambiguous. Pass [{delays}] or range(1, {delays + 1})."
            )
    if input_delays is not None and not has_input:
        raise ValueError("input_delays needs an input, and u is None.")
    inputs = () if input_delays is None else check_delays("input_delays", input_delays)
    outputs = () if feedback_delays is None else check_delays("feedback_delays", feedback_delays, 1)
    return inputs, outputs


def _lags(
    data: Recorded, max_lag: int, inputs: tuple[int, ...], outputs: tuple[int, ...]
) -> list[Lags]:
    data.longer_than(max(inputs + outputs, default=1))
    if outputs and (inputs or not data.input_size):
        return [Lags(inputs, outputs)]
    found = candidate_lags(data.records, max_lag)
    found = [Lags(inputs or each.inputs, outputs or each.feedback) for each in found]
    return list(dict.fromkeys(found))


def _pieces(data: Recorded, lead: int, longest: int | None = policy.PIECE) -> Pieces:
    horizon = None if data.input_size else policy.HORIZON
    return Pieces.cut(data.longer_than(lead), lead, horizon, longest)


def _fit_narx(
    data: Recorded,
    candidates: list[Lags],
    neurons: int | None,
    limits: tuple[Limit, ...],
    fixed_penalty: float | None,
    members: int | None,
    key: Key,
    progress: bool,
    best: BestSoFar,
) -> Draft:
    random = numpy_generator(key)
    with progress_bar(len(candidates) + 4, "network", progress) as bar:
        pieces = _pieces(data, Lags.union(candidates).longest)
        sample, penalties = pieces.sample(), penalties_to_try(pieces, fixed_penalty)
        chosen = finalists(
            data.records,
            sample,
            candidates,
            neurons,
            limits,
            penalties,
            random,
            bar.update,
            best.watcher,
        )[:members]
        lags = Lags.union([trial.form.lags for trial in chosen])
        if (pieces.lead - lags.longest) * len(data.records) > policy.WASTED_SHARE * data.ticks:
            pieces = _pieces(data, lags.longest)

        parts, shares = [], np.array_split(_folds(data, members, len(chosen)), len(chosen))
        for (correction, _, penalty), folds in zip(chosen, shares, strict=True):
            start, watch = correction.start(len(folds), random), best.watcher(correction)
            trained = _train(correction.net, start, pieces, penalty, folds, policy.GRADUALLY, watch)
            if correction.form.integrating:
                long = _pieces(data, pieces.lead, policy.INTEGRATING_PIECE)
                trained = train_in_stages(trained, long, policy.FINAL, watch)
            parts.append((correction, _unstuck(trained)))
            draft = best.finished(Draft.of(parts, pieces))
    return draft


def _fit_own(
    data: Recorded,
    net: Network,
    max_lag: int,
    fixed_penalty: float | None,
    members: int | None,
    key: Key,
    progress: bool,
    best: BestSoFar,
) -> Draft:
    if not net.is_dynamic or (net.in_size, net.out_size) != (data.input_size, data.output_size):
        raise ValueError(
            f"net must have a state, take {data.input_size} inputs and give {data.output_size} "
            f"outputs, but it is {net.outline()[0]}. For a table without time, use fit_regressor."
        )
    memory = memory_length(net)
    if memory is None and not data.input_size:
        raise ValueError("With no input, nothing can set a hidden state. Use a narx network.")
    pieces = _pieces(data, max_lag, None) if memory is None else _pieces(data, memory)
    stages = policy.HIDDEN_STATE if memory is None else policy.GRADUALLY
    penalties, folds = penalties_to_try(pieces, fixed_penalty), _folds(data, members)

    def start(count: int) -> Params:
        keys = jax.random.split(as_key(key), count)
        return jax.vmap(lambda key: net.init(key, uniform(policy.OWN_WEIGHTS)))(keys)

    with progress_bar(2, "round", progress) as bar:
        penalty, watch = penalties[0], best.watcher()
        if len(penalties) > 1:
            _, penalty = try_penalties(net, start, pieces.sample(), penalties, stages, watch)
        bar.update()
        trained = _train(net, start(len(folds)), pieces, penalty, folds, stages, watch)
    return best.finished(Draft(_unstuck(trained), pieces))


def _folds(data: Recorded, members: int | None, networks: int = 1) -> np.ndarray:
    """The fold that each member holds out."""
    usual = min(policy.FOLDS * networks, policy.MOST_MEMBERS)
    count = members or (policy.LONG_MEMBERS if data.ticks > policy.LONG else usual)
    return np.arange(count) % policy.FOLDS


def _train(
    net: Network,
    params: Params,
    pieces: Pieces,
    penalty: float,
    folds: np.ndarray,
    stages: policy.Stages,
    watch: Watcher,
) -> Members:
    """Train on a sample of the pieces, and then on them all."""
    members = Members(net, params, {"penalty": np.full(len(folds), penalty), "fold": folds})
    members = train_in_stages(members, pieces.sample(), stages, watch)
    return train_in_stages(members, pieces, policy.FINAL, watch)


def _unstuck(trained: Members) -> Members:
    """Of members that were trained alike, those that did not stick in a poor minimum."""
    misfit = trained.labels["misfit"]
    return trained[~(misfit > policy.STUCK * np.median(misfit))]
