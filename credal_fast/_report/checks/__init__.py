"""The checks of one period. Each adds findings of one kind to its record, and keeps to the level that it is given.

quality, completions, estimates   the labels against the reference's and the limits, whatever the missing ones are
outputs                           the model's predictions and scores
data, volume                      the log's own faults: its cells, its repeats and its number of rows
drift, joint, residuals           the inputs: a column at a time, together, and each given the others
"""
