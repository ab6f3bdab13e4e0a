"""The learning rules, each under its equation."""
