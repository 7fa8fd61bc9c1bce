"""The one place that knows a table's types, identifiers, names, gaps, levels, dates and scales.

`frames` reads the columns of any kind of frame, `features` decides from the source which of them to compare, `names`
finds those in the other samples, `encoding` turns them into numbers, and `samples` joins these steps. `scaling` gives
each column its unit, `codes` finds the values that no unit suits, and `advice` warns of columns that would mislead.
Everything above this layer names the user's columns, and `Columns.encoded` translates.

What goes with the rows is read by `levels` (labels and groups) and `times`, and checked by `alignment`. `mending` is
for a log, in which a bad cell must be counted and must not stop the run.
"""
