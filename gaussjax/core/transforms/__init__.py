"""Derivative rules, branches, blocks and devices: what formulas need of JAX."""
