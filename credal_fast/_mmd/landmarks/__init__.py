"""MMD in nearly linear time, by projecting the rows' embeddings on those of a few landmark points."""
