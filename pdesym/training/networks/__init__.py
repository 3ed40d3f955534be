"""The functions that are trained: a layer of Chebyshev units, or a perceptron, in each cell of a mesh."""
