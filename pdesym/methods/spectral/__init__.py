"""Fourier and Legendre series on a box, with exponential steps in time."""
