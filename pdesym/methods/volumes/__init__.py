"""Finite volumes, for conservation laws that carry jumps."""
