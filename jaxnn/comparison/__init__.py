"""Which initializer is best: paired studies with honest intervals."""
