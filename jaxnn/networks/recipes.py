"""The textbooks' static networks, assembled from the primitives."""

from collections.abc import Sequence

from jaxnn.checks import whole_number
from jaxnn.networks.combinators import Chain
from jaxnn.networks.layers import Dense
from jaxnn.transfer import TransferLike


def mlp(
    sizes: Sequence[int],
    hidden: TransferLike | Sequence[TransferLike] = "tanh",
    output: TransferLike = "linear",
    *,
    bias: bool = True,
) -> Chain:
    """A multilayer network. Its parameters are a tuple with one entry per layer.

    Args:
        sizes: The number of inputs, then of the neurons in each layer, such as [8, 16, 1].
        hidden: The hidden layers' transfer function, or a list with one for each.
        output: The last layer's transfer function.
        bias: Whether the neurons have biases.
    """
    if not hasattr(sizes, "__len__") or len(sizes) < 2:
        raise ValueError(f"sizes must list the inputs and each layer, like [2, 4, 1], got {sizes}.")
    widths = [whole_number(f"sizes[{index}]", size) for index, size in enumerate(sizes)]
    depth = len(widths) - 2
    transfers = [hidden] * depth if isinstance(hidden, str) or callable(hidden) else list(hidden)
    if len(transfers) != depth:
        raise ValueError(
            f"hidden lists {len(transfers)} transfer functions for {depth} hidden layers. "
            "Give one for each, and the last layer's as output=."
        )
    layers = zip(widths[:-1], widths[1:], [*transfers, output], strict=True)
    return Chain([Dense(n, m, transfer, bias=bias) for n, m, transfer in layers])
