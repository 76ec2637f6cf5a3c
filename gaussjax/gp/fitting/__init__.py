"""Choosing a Gaussian process's hyperparameters."""
