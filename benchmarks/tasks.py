"""Prompts of six kinds, from those whose answer copies most to those whose answer is all new."""

_PARAGRAPH = """The town libary was build in 1904, and it have been open almost every day since. \
Visitors comes from all over the county to see it's reading room, which has a ceiling of painted \
glass. Last winter the roof begun to leak, so the council has desided to close the building for \
three months. During this time, books can be borowed from a van that stop at the market square on \
Tuesdays and Fridays."""

_FUNCTION = '''def read_scores(path):
    """Returns the mean score of each student in a file."""
    totals = {}
    counts = {}
    with open(path) as file:
        for line in file:
            name, score = line.strip().split(",")
            totals[name] = totals.get(name, 0) + float(score)
            counts[name] = counts.get(name, 0) + 1
    return {name: totals[name] / counts[name] for name in totals}'''

_REPORT = """The harbour authority met on Monday to discuss the new ferry terminal. The engineers \
reported that the sea wall is finished, but that the passenger hall is four months late because \
the steel arrived damaged. The cost has risen from twelve million to fifteen million. Several \
members asked whether the old terminal could stay open through the summer, when traffic doubles. \
The harbour master said that it could, provided that the ramp is repaired before May. The \
authority voted to pay for the repair, and asked the builder for a new timetable by the end of the \
month. Residents who attended complained of noise at night, and were promised that work will stop \
at ten."""

TASKS = {
    "correct a paragraph": f"Correct the spelling and grammar of this text.\n\n{_PARAGRAPH}",
    "edit a function": f"Rename `totals` to `sums` in this function.\n\n{_FUNCTION}",
    "summarise": f"Summarise this report.\n\n{_REPORT}",
    "write a function": "Write a Python function that tells whether brackets in a string match.",
    "answer a question": "Why do the seasons change?",
    "write a story": "Write a story about a baker who finds a map.",
}
