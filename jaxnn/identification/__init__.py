"""System identification: from recorded inputs and outputs to a simulator."""
