"""Hypothesis strategies that generate networks, and the short names of what they generate."""

import functools
import itertools
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING

from jaxnn._checks import whole_number
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.network import Network
from jaxnn.networks.recipes import mlp
from jaxnn.networks.recurrent import elman
from jaxnn.transfer import BY_NAME, Transfer, TransferLike, as_transfer

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

DEPTHS = (1, 2, 3, 4, 6, 8)
WIDTHS = (16, 32, 64)
OUTPUTS = 4


def import_hypothesis() -> ModuleType:
    """Hypothesis, or an error that says how to get it."""
    try:
        import hypothesis.strategies
    except ImportError as error:
        raise ImportError(
            'Generating networks needs Hypothesis. In a clone, run: pip install ".[check]"'
        ) from error
    return hypothesis


def static_networks(
    transfer: TransferLike = "tanh",
    *,
    depths: Iterable[int] = DEPTHS,
    widths: Iterable[int] = WIDTHS,
    inputs: Iterable[int] = (4, 64),
    outputs: Iterable[int] = (OUTPUTS,),
) -> "SearchStrategy[Network]":
    """Multilayer networks with a linear output, which shrink in depth first and then in width.

    Each new layer shape is compiled, so short lists are much quicker than ranges.

    Args:
        transfer: The hidden layers' transfer function.
        depths: The numbers of hidden layers.
        widths: The numbers of units. A network's hidden layers are equally wide.
        inputs: The numbers of inputs.
        outputs: The numbers of outputs.
    """
    return _networks(False, transfer, depths=depths, widths=widths, inputs=inputs, outputs=outputs)


def recurrent_networks(
    transfer: TransferLike = "tanh",
    *,
    depths: Iterable[int] = (1,),
    widths: Iterable[int] = WIDTHS,
    inputs: Iterable[int] = (4,),
    outputs: Iterable[int] = (OUTPUTS,),
) -> "SearchStrategy[Network]":
    """Elman networks. The arguments are those of `static_networks`."""
    return _networks(True, transfer, depths=depths, widths=widths, inputs=inputs, outputs=outputs)


def architectures(transfer: TransferLike = "tanh") -> "SearchStrategy[Network]":
    """What `check_initializer` searches by default. Static networks count as the smaller."""
    return static_networks(transfer) | recurrent_networks(transfer)


def ladder(name: str, sizes: Iterable[int]) -> list[int]:
    """Distinct sizes in rising order. A single number is one size."""
    listed = sizes if isinstance(sizes, Iterable) else [sizes]
    if not (rungs := sorted({whole_number(f"Each of {name}", size) for size in listed})):
        raise ValueError(f"{name} is empty. List at least one size.")
    return rungs


@functools.lru_cache(maxsize=1024)
def build(
    recurrent: bool, transfer: Transfer, depth: int, width: int, inputs: int, outputs: int
) -> Network:
    """The network of these dimensions."""
    return (elman if recurrent else mlp)([inputs, *[width] * depth, outputs], transfer)


def label(net: Network) -> str:
    """A few characters for a table: 4-16×3-4 has three hidden layers of 16."""
    if not (recipe := _recipe(net)):
        return net.outline()[0]
    name, (first, *hidden, last), _ = recipe
    runs = [(width, len(list(run))) for width, run in itertools.groupby(hidden)]
    middle = [f"{width}×{count}" if count > 1 else str(width) for width, count in runs]
    return ("Elman " if name == "elman" else "") + "-".join([str(first), *middle, str(last)])


def source_code(net: Network) -> str:
    """An expression that builds the network, or the bare name `net` if none is known."""
    if not (recipe := _recipe(net)):
        return "net"
    name, sizes, transfer = recipe
    if BY_NAME.get(transfer.name) == transfer:
        return f"jaxnn.{name}({sizes}, {transfer.name!r})"
    return f"jaxnn.{name}({sizes}, transfer)"


def _networks(
    recurrent: bool, transfer: TransferLike, **sizes: Iterable[int]
) -> "SearchStrategy[Network]":
    st, hidden = import_hypothesis().strategies, as_transfer(transfer)
    choices = [st.sampled_from(ladder(name, each)) for name, each in sizes.items()]
    return st.tuples(*choices).map(lambda drawn: build(recurrent, hidden, *drawn))


def _recipe(net: Network) -> tuple[str, list[int], Transfer] | None:
    """The function, sizes and hidden transfer that rebuild `net`, if `mlp` or `elman` does."""
    layers = [block for block in net.primitives() if isinstance(block, Dense | Activation)]
    sizes = [b.out_size for b in layers if isinstance(b, Dense) and not b.recurrent]
    if len(sizes) > 1 and net.in_size:
        sizes, transfer = [net.in_size, *sizes], layers[-2].transfer
        for recipe in (mlp, elman):
            if recipe(sizes, transfer) == net:
                return recipe.__name__, sizes, transfer
    return None
