"""A model's quality on new rows: estimated without labels, or audited with a few."""
