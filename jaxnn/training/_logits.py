"""A loss such as cross-entropy squashes the outputs itself, so it trains a network without that."""

import dataclasses

from jaxnn import losses, transfer
from jaxnn.losses import Loss
from jaxnn.networks.combinators import Chain
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.network import Network


def on_logits(net: Network, loss: Loss) -> tuple[Network, Loss]:
    """`net` without a last transfer function that the loss applies, and that loss."""
    if loss.inverse_link is None or net.output_transfers <= {transfer.purelin}:
        return net, loss
    own = transfer.as_transfer(loss.inverse_link)
    if isinstance(net, Chain):
        last, loss = on_logits(net.blocks[-1], loss)
        return Chain([*net.blocks[:-1], last]), loss
    if not isinstance(net, Dense | Activation):
        raise ValueError(
            f"{loss.name} needs logits, but the outputs of {net.outline()[0]} pass a transfer "
            "function. Make them linear, or train with loss='mse'."
        )
    if (net.transfer, loss) == (transfer.logsig, losses.cross_entropy):
        return on_logits(net, losses.binary_cross_entropy)
    if net.transfer.function is not own.function or (own.collective and net.out_size == 1):
        others = "the loss's own inverse_link"
        if loss == losses.cross_entropy:
            others = "logsig, or softmax over two or more classes"
        raise ValueError(
            f"{loss.name} does not suit a last layer {net.outline()[0]}. Make its output "
            f"linear or {others}."
        )
    return dataclasses.replace(net, transfer=transfer.purelin), loss
