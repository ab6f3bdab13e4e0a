"""Short names for drawing a block diagram in code."""

import numpy as np
from numpy.typing import ArrayLike

from jaxnn._checks import choose
from jaxnn.networks.combinators import Branch, Chain, Feedback
from jaxnn.networks.dynamics import Delays, Integrator, TappedDelay, check_delays
from jaxnn.networks.network import Network, check_network
from jaxnn.networks.wiring import Gain, Select


def delay(size: int, steps: int = 1, *, initial: ArrayLike = 0.0) -> TappedDelay:
    """a(t) = u(t - steps), for `size` channels. Until then the output is `initial`.

    References:
        Hagan, Demuth, Beale and De Jesús, *Neural Network Design*, 2nd edition, chapter 2.

    Examples:
        >>> _, a = jaxnn.delay(1, initial=7).simulate((), [[1], [2], [3]])
        >>> print(a[:, 0])
        [7. 1. 2.]
    """
    return TappedDelay(size, check_delays("steps", [steps]), initial)


def tapped_delay(size: int, delays: Delays, *, initial: ArrayLike = 0.0) -> TappedDelay:
    """a(t) = [u(t - d) for d in delays], for `size` channels."""
    return TappedDelay(size, delays, initial)


def integrator(
    size: int, dt: float, *, method: str = "euler", leak: float = 0.0, initial: ArrayLike = 0.0
) -> Integrator:
    """da/dt = u - leak·a from a(0) = `initial`, by the "euler" or the "trapezoid" method.

    References:
        Hagan, Demuth, Beale and De Jesús, *Neural Network Design*, 2nd edition, chapter 2.

    Examples:
        >>> _, a = jaxnn.integrator(1, dt=0.5).simulate((), [[2], [2], [2]])
        >>> print(a[:, 0])
        [0. 1. 2.]
    """
    return Integrator(size, dt, method, leak, initial)


def series(*blocks: Network) -> Chain:
    """Each block feeds the next."""
    return Chain(blocks)


def parallel(*blocks: Network, merge: str = "concatenate") -> Branch:
    """Each block gets the same input, and `merge` ("concatenate" or "sum") joins the outputs."""
    return Branch(blocks, merge)


def side_by_side(*blocks: Network, merge: str = "concatenate") -> Branch:
    """Each block gets its own part of the input, in order, and `merge` joins the outputs."""
    ends = np.cumsum([check_network("Each block", block).in_size for block in blocks])
    lanes = [
        series(Select(ends[-1], range(end - block.in_size, end)), block)
        for block, end in zip(blocks, ends, strict=True)
    ]
    return Branch(lanes, merge)


def feedback(
    forward: Network, back: Network | None = None, *, merge: str = "concatenate"
) -> Feedback:
    """Close a loop, which must hold a delay or a forward-Euler integrator.

    Args:
        forward: The path from the input to the output y.
        back: The path that y takes on its way back; a plain wire by default.
        merge: How the returning signal r meets the input u. With "concatenate", `forward` takes
            [u, r]; with "sum", u + r; and with "subtract", u - r.

    Examples:
        >>> running_sum = jaxnn.feedback(jaxnn.Gain(1), jaxnn.delay(1), merge="sum")
        >>> print(running_sum.simulate((), [[1], [2], [3]])[1][:, 0])
        [1. 3. 6.]
    """
    sign = choose("merge", merge, {"concatenate": 0, "sum": 1, "subtract": -1})
    check_network("forward", forward)
    if back is None and not sign:
        return Feedback([forward])
    back = _wire(forward.out_size) if back is None else check_network("back", back)
    in_size = forward.in_size if sign else forward.in_size - back.out_size
    if back.in_size != forward.out_size or in_size < 0 or (sign and back.out_size != in_size):
        raise ValueError(
            f"forward ({forward.outline()[0]}) and back ({back.outline()[0]}) do not meet: back "
            f"must take forward's outputs, and give {'' if sign else 'no more than '}its inputs."
        )
    if sign < 0:
        back = series(back, Gain(-np.eye(in_size)))
    if in_size:
        back = side_by_side(_wire(in_size), back, merge="sum" if sign else "concatenate")
    return Feedback([series(back, forward)])


def _wire(size: int) -> Select:
    return Select(size, range(size))
