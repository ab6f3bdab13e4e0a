"""Write a model as an ONNX file, which runs without Python or JAX."""

try:
    import onnx as _  # noqa: F401
except ImportError as error:
    raise ImportError('Exporting needs onnx. In a clone, run: pip install ".[onnx]"') from error

from jaxnn.onnx.exporting import export, flat_state

__all__ = ["export", "flat_state"]
