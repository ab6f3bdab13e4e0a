"""Cross-entropy squashes the outputs itself, so it trains a network without its last squashing."""

import dataclasses

from jaxnn import losses, transfer
from jaxnn.losses import Loss
from jaxnn.networks.combinators import Chain
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.graph import Graph
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.protocol import Network
from jaxnn.networks.radial import Radial

CLASSIFYING = (losses.cross_entropy, losses.binary_cross_entropy)


def on_logits(net: Network, loss: Loss) -> tuple[Network, Loss]:
    """`net` without a final softmax or logsig, and the loss that stands for it."""
    if loss not in CLASSIFYING:
        return net, loss
    if isinstance(net, Chain):
        last, loss = on_logits(net.blocks[-1], loss)
        return Chain([*net.blocks[:-1], last]), loss
    if not _squashes(net):
        return net, loss
    if not isinstance(net, Dense | Activation):
        raise ValueError(
            f"{loss.name} needs logits, but the outputs of {net.outline()[0]} pass a transfer "
            "function. Make them linear, or train with loss='mse'."
        )
    if net.transfer == transfer.logsig:
        loss = losses.binary_cross_entropy
    elif (net.transfer, loss) != (transfer.softmax, losses.cross_entropy) or net.out_size == 1:
        raise ValueError(
            f"{loss.name} does not suit a last layer {net.outline()[0]}. Make its output "
            "linear or logsig, or softmax over two or more classes."
        )
    return dataclasses.replace(net, transfer=transfer.purelin), loss


def _squashes(net: Network) -> bool:
    *_, last = net.primitives()
    if isinstance(last, Graph):
        at_outputs = [f for names, f in last.activation if set(names) & set(last.outputs)]
        return any(f != transfer.purelin for f in at_outputs)
    if isinstance(last, Ensemble):
        return _squashes(last.member)
    return (
        isinstance(last, Radial) or getattr(last, "transfer", transfer.purelin) != transfer.purelin
    )
