"""The sweep behind `python -m bench`.

plan (which cases) -> problems (inputs with known answers) -> worker (check, then time, in a process of its own)
-> growth (verdicts) -> table, plots
"""
