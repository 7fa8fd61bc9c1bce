"""Kernels, their automatic bandwidths, and Gram matrices."""
