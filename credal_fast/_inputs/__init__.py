"""Two files become two samples: their columns are chosen, their labels or losses set aside, and their gaps mended."""
