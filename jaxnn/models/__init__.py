"""Models: a network with its parameters, in the units and names of the data."""
