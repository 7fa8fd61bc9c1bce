"""From frames and arrays to matrices of numbers whose columns line up."""
