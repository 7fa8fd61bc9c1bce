"""Two-sample tests: by relabelling the pooled rows (`relabel`, `ranks`, `grids`), or by a normal limit (`normal`)."""
