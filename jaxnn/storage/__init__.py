"""Save a model as one file, and load it again. docs/file-format.md describes the format."""
