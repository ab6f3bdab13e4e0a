"""`fit_dynamics`."""

from collections.abc import Sequence

import jax
import numpy as np

from jaxnn._checks import positive_number, whole_number
from jaxnn._data.tables import Records
from jaxnn._engine.devices import local_devices, preferring_cpu
from jaxnn._numerics import Key, Params, as_key, numpy_generator
from jaxnn._progress import progress_bar
from jaxnn.identification import _policy as policy
from jaxnn.identification._closing import train_in_stages
from jaxnn.identification._corrections import Form
from jaxnn.identification._horizons import errors_ahead, with_drift
from jaxnn.identification._lags import Lags, candidate_lags
from jaxnn.identification._limits import Limit, find_limits, limited
from jaxnn.identification._pieces import Pieces
from jaxnn.identification._recorded import Recorded
from jaxnn.identification._search import finalists, penalties_to_try, try_penalties
from jaxnn.identification._summary import summary
from jaxnn.initializers.fixed_scale import uniform
from jaxnn.models._intervals import ErrorSample
from jaxnn.models.dynamic import DynamicModel
from jaxnn.networks._simulator import Simulator, memory_length, steered
from jaxnn.networks.diagrams import feedback
from jaxnn.networks.dynamics import check_delays
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Network, check_network
from jaxnn.networks.recurrent import narx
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
    net: Network | None = None,
    key: Key = 0,
    progress: bool = True,
) -> DynamicModel:
    """Fit a simulator to recorded inputs and outputs, sampled evenly.

    NARX networks are trained open loop, and then on their own simulation error. Whatever you do
    not fix is chosen by free-run error on held-out stretches of the records.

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
    data = Recorded.read(u, y)
    if whole_number("max_lag", max_lag) > policy.MAX_LAG:
        raise ValueError(
            f"max_lag={max_lag} is past the limit of {policy.MAX_LAG}. Resample more coarsely."
        )
    penalty = None if penalty is None else positive_number("penalty", penalty, or_zero=True)
    neurons = None if neurons is None else whole_number("neurons", neurons)
    members = None if members is None else whole_number("members", members)

    # A fast-sampled system lives in the last digits of its samples. A TPU has no float64.
    with preferring_cpu(), jax.enable_x64(local_devices()[0].platform != "tpu"):
        if net is None:
            candidates = _lags(data, max_lag, input_delays, feedback_delays)
            found = find_limits(data.records, candidates[0]) if limits else ()
            return _fit_narx(data, candidates, neurons, found, penalty, members, key, progress)
        if any(option is not None for option in (input_delays, feedback_delays, neurons)):
            raise ValueError("net has its own delays and size. Leave those arguments out.")
        return _fit_own(data, check_network("net", net), max_lag, penalty, members, key, progress)


def _lags(
    data: Recorded, max_lag: int, input_delays: Delays, feedback_delays: Delays
) -> list[Lags]:
    for name, delays in [("input_delays", input_delays), ("feedback_delays", feedback_delays)]:
        if isinstance(delays, int) and delays > 1:
            raise ValueError(
                f"{name}={delays} is ambiguous. Pass [{delays}] or range(1, {delays + 1})."
            )
    if input_delays is not None and not data.input_size:
        raise ValueError("input_delays needs an input, and u is None.")
    inputs = () if input_delays is None else check_delays("input_delays", input_delays)
    outputs = () if feedback_delays is None else check_delays("feedback_delays", feedback_delays, 1)
    data.require(max(inputs + outputs, default=1))
    if outputs and (inputs or not data.input_size):
        return [Lags(inputs, outputs)]
    found = candidate_lags(data.records, max_lag)
    found = [Lags(inputs or each.inputs, outputs or each.feedback) for each in found]
    return list(dict.fromkeys(found))


def _pieces(data: Recorded, lead: int, longest: int | None = policy.PIECE) -> Pieces:
    data.require(lead)
    return Pieces.cut(data.records, lead, None if data.input_size else policy.HORIZON, longest)


def _fit_narx(
    data: Recorded,
    candidates: list[Lags],
    neurons: int | None,
    limits: tuple[Limit, ...],
    fixed_penalty: float | None,
    members: int | None,
    key: Key,
    progress: bool,
) -> DynamicModel:
    random = numpy_generator(key)
    with progress_bar(len(candidates) + 4, "network", progress) as bar:
        pieces = _pieces(data, Lags.union(candidates).longest)
        sample, penalties = pieces.sample(), penalties_to_try(pieces, fixed_penalty)
        chosen = finalists(
            data.records, sample, candidates, neurons, limits, penalties, random, bar.update
        )[:members]
        lags = Lags.union([trial.form.lags for trial in chosen])
        size = max(trial.form.neurons for trial in chosen)
        sizes = [data.input_size, size, data.output_size]
        body = narx(sizes, lags.inputs, lags.feedback, loop="open", bypass=True)
        net = feedback(limited(body, limits))
        if (pieces.lead - lags.longest) * len(data.records) > policy.WASTED_SHARE * data.ticks:
            pieces = _pieces(data, lags.longest)

        parts, shares = [], np.array_split(_folds(data, members, len(chosen)), len(chosen))
        for (correction, _, penalty), folds in zip(chosen, shares, strict=True):
            start = correction.start(len(folds), random)
            trained = _train(correction.net, start, pieces, penalty, folds, policy.GRADUALLY)
            if correction.form.integrating:
                long = _pieces(data, pieces.lead, policy.INTEGRATING_PIECE)
                trained = train_in_stages(trained, long, policy.FINAL)
            kept = _unstuck(trained)
            parts.append(Members(net, correction.folded(kept.params, lags, size), kept.labels))
    form = Form(lags, size, limits, chosen[0].form.integrating)
    return _model(data, Members.joined(parts), pieces, form)


def _fit_own(
    data: Recorded,
    net: Network,
    max_lag: int,
    fixed_penalty: float | None,
    members: int | None,
    key: Key,
    progress: bool,
) -> DynamicModel:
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
        penalty = penalties[0]
        if len(penalties) > 1:
            _, penalty = try_penalties(net, start, pieces.sample(), penalties, stages)
        bar.update()
        trained = _train(net, start(len(folds)), pieces, penalty, folds, stages)
    return _model(data, _unstuck(trained), pieces, None)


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
) -> Members:
    """Train on a sample of the pieces, and then on them all."""
    members = Members(net, params, {"penalty": np.full(len(folds), penalty), "fold": folds})
    return train_in_stages(train_in_stages(members, pieces.sample(), stages), pieces, policy.FINAL)


def _unstuck(trained: Members) -> Members:
    """Of members that were trained alike, those that did not stick in a poor minimum."""
    misfit = trained.labels["misfit"]
    return trained[~(misfit > policy.STUCK * np.median(misfit))]


def _model(data: Recorded, trained: Members, pieces: Pieces, form: Form | None) -> DynamicModel:
    """The members that did not blow up, in the caller's units and with their held-out errors."""
    error = trained.labels["error"]
    sound = error <= min(policy.WORST_ERROR, policy.WORST_OVER_MEDIAN * np.median(error))
    sound &= np.isfinite(trained.labels["misfit"])
    if not sound.any():
        raise FloatingPointError(
            "Every network blew up in free run. If the system is unstable, record it under "
            "feedback, or in several short records."
        )
    members, scaled = errors_ahead(trained[sound], pieces)
    pools = [errors * data.output_scaling.gain for errors in scaled]
    bands = with_drift(pools, pieces) if form and form.integrating else pools
    past_length = form.lags.longest if form else pieces.lead
    return DynamicModel(
        Simulator.of(Ensemble(steered(members.net), len(members), average=False), policy.REACH),
        (members.params,),
        input_scaling=data.input_scaling,
        output_scaling=data.output_scaling,
        columns=data.given.columns,
        output_names=data.given.output_columns.names,
        summary=summary(data, members, form, past_length, pools),
        flat=data.given.flat,
        past_length=past_length,
        errors=tuple(map(ErrorSample.of, bands)),
    )
