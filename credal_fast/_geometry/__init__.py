"""Distances between rows in a kernel's feature space, and how a shift distorts them."""
