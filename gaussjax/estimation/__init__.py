"""Gaussians from data."""
