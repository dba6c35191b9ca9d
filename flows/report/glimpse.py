"""Shows in the terminal a few test answers that training changed."""

from flows.process.console import printable
from flows.report.answers import Answers
from flows.results.rounds import Results

SHOWN = {"won": 2, "lost": 1}
WIDTH = 200


def glimpse(results: Results) -> str:
    """Picks them as the report does, by a fixed shuffle. It is empty if no answer changed."""
    if not (results.settings.eval.datasets and results.judged):
        return ""
    answers, lines = Answers(results), []
    for outcome, examples in answers.examples.items():
        for example in examples[: SHOWN.get(outcome, 0)]:
            lines.append(f"\n  {_line(example['request'])}")
            for reply in example["replies"]:
                when = "after" if reply["round"] else "before"
                grade = "right" if reply["is_right"] else "wrong"
                lines.append(f"    {when:<6}  {grade}  {_line(reply['text'])}")
    won, lost = answers.counts["won"], answers.counts["lost"]
    lead = f"\nOf the test answers, {won:,} became right and {lost:,} became wrong. For example:"
    return "\n".join([lead, *lines]) if lines else ""


def _line(text: str) -> str:
    line = " ".join(text.split())
    return printable(line[:WIDTH]) + " ..." * (len(line) > WIDTH)
