"""Estimators of MMD, assembled from backend primitives."""
