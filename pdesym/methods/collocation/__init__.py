"""Least squares at points."""
