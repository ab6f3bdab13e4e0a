"""Networks: the protocol, the primitive blocks, and the recipes that assemble them."""
