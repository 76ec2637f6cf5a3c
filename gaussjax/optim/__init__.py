"""Optimisation on optax, and derivatives of optima."""
