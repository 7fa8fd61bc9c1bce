"""Samples that are read a chunk at a time, from memory maps and Dask, over any backend."""
