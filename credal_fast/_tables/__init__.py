"""From frames and arrays to matrices of numbers whose columns line up.

`frames` reads the columns of any kind of frame, `features` decides which of them to compare, `encoding` turns those
into numbers, and `samples` joins these steps. `scaling` gives each column its unit, and `advice` warns of columns that
would mislead. Everything above this layer names the user's columns, and `Columns.encoded` translates.
"""
