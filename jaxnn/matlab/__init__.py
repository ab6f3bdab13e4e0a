"""Trained `network` objects from MATLAB's .mat files, as ordinary models."""

from jaxnn.matlab.loading import load
from jaxnn.matlab.loops import close_loop, free_run, prime
from jaxnn.matlab.resilient import trainrp

__all__ = ["close_loop", "free_run", "load", "prime", "trainrp"]
