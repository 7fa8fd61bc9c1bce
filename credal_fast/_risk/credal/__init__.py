"""Credal sets: all distributions within an MMD radius of the source."""
