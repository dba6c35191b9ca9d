"""Finds the terms that a part of the report uses, so that none goes without its meaning."""

import re

# A term, the pattern of its uses, and its meaning.
TERMS = {
    "Base model": (r"base model", "The model as it was before this training."),
    "Calibrated choice": (
        r"calibrated choice",
        "Picks a label by its probability, less the model's liking for that label on all texts.",
    ),
    "Points": (r"points?", "Percentage points: from 20% to 25% is +5 points."),
    "95% interval": (
        r"intervals?",
        "The range in which the true figure probably lies, given that only so many questions were "
        "asked. A change is clear only if its range leaves out zero.",
    ),
    "Control": (
        r"controls?",
        "The same training with one ingredient taken out. If it gains as much, that ingredient "
        "was not the cause.",
    ),
    "Seed": (r"seeds?", "The number that fixes a run's random choices."),
    "Round": (r"rounds?", "One cycle of training, followed by the test."),
    "Validation questions": (
        r"validation",
        "A second set that is never trained on. Choices are made on it, to keep the test fair.",
    ),
    "Likeliest reply": (
        r"likeliest|greedy",
        "What the model writes if it always takes its most probable next word (greedy).",
    ),
    "Sampled reply": (
        r"sampled",
        "A reply written with some randomness, so that each try can differ.",
    ),
    "pass@1, pass@4": (
        r"pass@\d+",
        "The chance that at least one of that many sampled replies is right.",
    ),
    "Strict": (
        r"strict(?:ly)?",
        "Counts an answer only if it is laid out as asked. Otherwise it is looked for anywhere in "
        "the reply.",
    ),
    "Rubric": (r"rubrics?", "A list of criteria that a good reply meets."),
    "Challenger": (r"challenger", "The model in the role that sets the tasks."),
    "Solver": (r"solver", "The model in the role that answers. It is the one that is tested."),
    "Judge": (r"judged?", "A model that grades other work. It can be wrong."),
    "Teacher": (r"teacher", "A model that writes and grades questions, and is not trained."),
    "Planner": (r"planner", "The model in the role that outlines a solution."),
    "Tester": (r"tester", "The model in the role that writes tests for programs."),
    "Attempt": (r"attempts?", "One try at a practice question, usually by the solver."),
    "Label": (
        r"labels?",
        "The answer that training treats as right. If a model chose it, it may be wrong.",
    ),
    "Vote": (r"votes?", "The model answers one question several times; the commonest answer wins."),
    "Agreement": (
        r"agreement",
        "The share of the solver's attempts that gave the winning answer, or how well they did on "
        "the question's own checks. It does not show that they are right.",
    ),
    "Reward": (
        r"rewards?",
        "The score that a reply earns in training. The model is moved toward replies that earn "
        "more than others.",
    ),
    "Entropy": (r"entropy", "How varied the model's wording is. At 0 it always writes the same."),
    "Token": (r"tokens?", "A word or a piece of one: the unit in which a model writes."),
    "Temperature": (r"temperature", "How much randomness a sampled reply has. At 0 it has none."),
}
# Quoted text is escaped, so it holds no tag that could end these early.
NOT_OURS = re.compile(r"<(bdi|code|pre)\b.*?</\1>|<[^>]*>", re.DOTALL)


class Glossary:
    """A term that the open page explains is not explained again, and each fold stands alone."""

    def __init__(self) -> None:
        self._explained: set[str] = set()

    def terms_in(self, html: str, is_folded: bool) -> dict[str, str]:
        text = NOT_OURS.sub(" ", html)
        terms = {
            term: meaning
            for term, (pattern, meaning) in TERMS.items()
            if term not in self._explained and re.search(rf"\b(?:{pattern})\b", text, re.IGNORECASE)
        }
        if not is_folded:
            self._explained.update(terms)
        return terms
