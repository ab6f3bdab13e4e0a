"""The textbooks' static networks, assembled from the primitives."""

from collections.abc import Sequence

from jaxnn._checks import whole_number
from jaxnn.networks.combinators import Chain
from jaxnn.networks.layers import Dense
from jaxnn.networks.radial import Radial
from jaxnn.transfer import TransferLike


def mlp(
    sizes: Sequence[int],
    hidden: TransferLike | Sequence[TransferLike] = "tanh",
    output: TransferLike = "linear",
    *,
    bias: bool = True,
) -> Chain:
    """A multilayer network, aᵐ⁺¹ = fᵐ⁺¹(Wᵐ⁺¹aᵐ + bᵐ⁺¹). Its parameters are a tuple of layers.

    Args:
        sizes: The number of inputs, then of the neurons in each layer, such as [8, 16, 1].
        hidden: The hidden layers' transfer function, or a list with one for each.
        output: The last layer's transfer function.
        bias: Whether the neurons have biases.

    References:
        Hagan, Demuth, Beale and De Jesús, *Neural Network Design*, 2nd edition, chapter 11.

    Examples:
        >>> net = jaxnn.mlp([2, 4, 1], hidden="logsig")
        >>> net.apply(net.init(0), [[0, 1], [1, 1], [1, 0]]).shape
        (3, 1)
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


def rbf(sizes: Sequence[int], output: TransferLike = "linear") -> Chain:
    """A radial-basis network: Gaussian neurons, then a layer that weighs them.

    `net.init(key, inputs=x)` starts the centres from the data, as `train_many` does.

    Args:
        sizes: The number of inputs, of Gaussian neurons and of outputs, such as [2, 10, 1].
        output: The last layer's transfer function.

    Examples:
        >>> net, (x, y) = jaxnn.rbf([1, 8, 1]), jaxnn.tasks.sine()
        >>> net.init(0, inputs=x)[0]["centre"].shape
        (8, 1)
    """
    if not hasattr(sizes, "__len__") or len(sizes) != 3:
        raise ValueError(f"sizes must be [inputs, centres, outputs], like [2, 10, 1], got {sizes}.")
    first, last = mlp(sizes, output=output).blocks
    return Chain([Radial(first.in_size, first.out_size), last])


def perceptron(in_size: int, out_size: int = 1, *, at_zero: int = 1) -> Chain:
    """Rosenblatt's perceptron: 1 where Wp + b > 0, and 0 below. Train it with `PerceptronRule`.

    Args:
        in_size: The number of inputs.
        out_size: The number of neurons.
        at_zero: The output where Wp + b = 0: 1 as in Hagan's book, or 0 as in Nielsen's.

    References:
        Hagan, Demuth, Beale and De Jesús, *Neural Network Design*, 2nd edition, chapter 4.

    Examples:
        >>> nand = [{"weight": [[-2, -2]], "bias": [3]}]
        >>> print(jaxnn.perceptron(2).apply(nand, [[0, 1], [1, 1]])[:, 0])
        [1. 0.]
    """
    if at_zero not in (0, 1):
        raise ValueError(f"at_zero must be 1 (Hagan) or 0 (Nielsen), got {at_zero!r}.")
    return Chain([Dense(in_size, out_size, "hardlim" if at_zero else "strict_step")])
