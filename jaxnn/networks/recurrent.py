"""The textbooks' dynamic networks, assembled from layers and delays."""

from collections.abc import Sequence

import numpy as np

from jaxnn._checks import choose, whole_number
from jaxnn.networks._composite import Composite
from jaxnn.networks.combinators import Chain, Feedback
from jaxnn.networks.diagrams import delay, feedback, parallel, series, side_by_side
from jaxnn.networks.dynamics import Delays, PresetDelay, TappedDelay, check_delays
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.recipes import mlp
from jaxnn.networks.wiring import Select
from jaxnn.transfer import TransferLike


def recurrent_layer(size: int, transfer: TransferLike = "satlins") -> Feedback:
    """Hagan's recurrent layer: a(0) = p and a(t + 1) = f(W a(t) + b).

    The input at the first tick is p, and later inputs are ignored.

    References:
        Hagan, Demuth, Beale and De Jesús, *Neural Network Design*, 2nd edition, chapter 3.

    Examples:
        >>> params = [{"weight": [[0.2, 0], [0, 1.2]], "bias": [0.9, 0]}]
        >>> print(jaxnn.recurrent_layer(2).simulate(params, [[-1, -1]] * 3)[1][-1])
        [ 1. -1.]
    """
    layer = Dense(size, size, transfer, recurrent=True)
    return feedback(series(side_by_side(Select(size, range(size)), layer), PresetDelay(size)))


def elman(
    sizes: Sequence[int], hidden: TransferLike = "tanh", output: TransferLike = "linear"
) -> Chain:
    """Elman's network: each hidden layer is a(t) = f(W p(t) + b + R a(t - 1)), from a = 0.

    The parameters are {W, b} and then {R} for each hidden layer, and the output layer last.

    Args:
        sizes: The number of inputs, then of the neurons in each layer, such as [1, 8, 1].
        hidden: The hidden layers' transfer function.
        output: The last layer's transfer function.

    References:
        Elman, *Finding Structure in Time*, 1990.

    Examples:
        >>> net = jaxnn.elman([1, 8, 2])
        >>> net.simulate(net.init(0), steps=5)[1].shape
        (5, 2)
    """
    *layers, last = mlp(sizes, "linear", output).blocks
    if not layers:
        raise ValueError(f"An Elman network needs a hidden layer, like [1, 8, 1], got {sizes}.")
    blocks = []
    for layer in layers:
        size = layer.out_size
        context = series(delay(size), Dense(size, size, bias=False, recurrent=True))
        blocks += [layer, feedback(Activation(size, hidden), context, merge="sum")]
    return series(*blocks, last)


def time_delay(
    sizes: Sequence[int],
    delays: Delays,
    hidden: TransferLike = "tanh",
    output: TransferLike = "linear",
) -> Chain:
    """y(t) = mlp([u(t - d) for d in delays]). `sizes` starts with the channels of u."""
    taps = TappedDelay(mlp(sizes, hidden, output).in_size, delays)
    return series(taps, mlp([taps.out_size, *sizes[1:]], hidden, output))


def narx(
    sizes: Sequence[int],
    input_delays: Delays = (1, 2),
    feedback_delays: Delays = (1, 2),
    hidden: TransferLike = "tanh",
    output: TransferLike = "linear",
    *,
    loop: str = "closed",
    bypass: bool = False,
) -> Composite:
    """y(t) = mlp([u(t - d) for d in input_delays], [y(t - d) for d in feedback_delays]).

    Both forms have the same parameters and the same state, and `feedback(open)` is the closed one.

    Args:
        sizes: The channels of u (0 for none), the hidden layers' sizes, and the channels of y.
        input_delays: The taps on u, from 0 up.
        feedback_delays: The taps on y, from 1 up.
        hidden: The hidden layers' transfer function.
        output: The last layer's transfer function.
        loop: A "closed" loop takes u and feeds back its own output. An "open" one takes [u, y],
            with the measured y, and predicts one step ahead.
        bypass: Add a linear path from the taps to the output, as the last parameters.

    References:
        Hagan, Demuth, Beale and De Jesús, *Neural Network Design*, 2nd edition, chapter 14.

    Examples:
        >>> net = jaxnn.narx([1, 1], input_delays=[0], feedback_delays=[1])
        >>> params = [{"weight": [[1, 0.5]], "bias": [0]}]  # y(t) = u(t) + y(t - 1)/2
        >>> print(net.simulate(params, [[4], [0], [0]])[1][:, 0])
        [4. 2. 1.]
    """
    closed = choose("loop", loop, {"closed": True, "open": False})
    if np.ndim(sizes) != 1 or len(sizes) < 2:
        raise ValueError(f"sizes must list the inputs and each layer, like [1, 8, 1], got {sizes}.")
    lines = [TappedDelay(sizes[-1], check_delays("feedback_delays", feedback_delays, minimum=1))]
    if whole_number("sizes[0]", sizes[0], minimum=0):
        lines.insert(0, TappedDelay(sizes[0], check_delays("input_delays", input_delays)))
    taps = side_by_side(*lines)
    body: Composite = mlp([taps.out_size, *sizes[1:]], hidden, output)
    if bypass:
        body = parallel(body, Dense(body.in_size, body.out_size, bias=False), merge="sum")
    return feedback(series(taps, body)) if closed else series(taps, body)
