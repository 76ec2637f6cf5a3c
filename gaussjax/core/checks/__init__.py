"""Faults, shapes, the conversion of input, and memory."""
