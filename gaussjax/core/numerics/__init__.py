"""Factorisations, moments and special functions."""
