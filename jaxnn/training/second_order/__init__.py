"""Levenberg-Marquardt and Bayesian regularization, and the Gauss-Newton matrix under them."""
