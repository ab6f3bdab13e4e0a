"""Which initializer is best: paired studies with honest intervals."""

from jaxnn.comparison.calls import compare_initializers, load_study, sweep_scale
from jaxnn.comparison.data import Dataset
from jaxnn.comparison.report import Report

__all__ = ["Dataset", "Report", "compare_initializers", "load_study", "sweep_scale"]
