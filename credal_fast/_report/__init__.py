"""`report`: what a log shows of a model and its inputs, period by period, as one list of findings.

given, log              the user's tables, with labels joined by id; both tables as one numbered list of rows
periods                 rows cut by the calendar or by count
tails, tally, pool      the evidence: exact tails, counts for each plain column, and kernel sums on a subsample
seasons                 how much the reference's own periods differ, which a finding must exceed
checks/                 each yields one kind of finding
judge, record           one period through all the checks, and what is kept of it
schedule, run, history  which periods are due, one run, and the SQLite file that remembers the others
verdict, why            the findings ranked and followed through time, and their cause
content, result         the result's tables, and its methods
changes, story, page    its sentences, and its HTML
"""
