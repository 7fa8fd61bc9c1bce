"""Audits: a guarantee on a batch's mean loss, from labels on a few rows. docs/theory/proofs.md has the proofs.

`plan` fixes all that is known before the first label, and draws the rows. `budget` and `betting` turn labels into an
interval. Inside, losses are scaled to [0, 1].
"""
