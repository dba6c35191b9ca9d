"""Decides whether a run helped, in the one verdict that the terminal and every page show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coevo_core.data.held_out import TEST
from coevo_core.evaluation.scores import headline
from coevo_core.evaluation.selection import best_round, stopping_alarm
from coevo_core.evaluation.verdicts import (
    in_points,
    kind_of_change,
    percent,
    range_warnings,
    sentence,
)
from coevo_core.records import Score
from flows.results.companions import companions
from flows.results.comparison import MOST_NAMED, Comparison, Run, compare, run_of
from flows.results.random_play import beside_random_play
from flows.results.rounds import Results
from flows.results.words import alarm_in_words
from flows.workspace.servers import home

NOT_YET, NOT_OVER_CONTROL = "no verdict yet", "no clear gain over its control"
UNTESTED = "not tested"
NO_TEST = (
    "The run has no test set, so nothing shows whether the model got better or worse. Name one in "
    "eval.datasets, and the next run scores the finished rounds without training them again."
)
ONE_SEED = "This is one run with one random seed, and another seed may come out differently."
NO_CONTROL = (
    "No control run is compared here. A control is the same training with one ingredient taken "
    "out, and even random rewards lift some models. To add one, run "
    "`coevo run --set control=random_reward` in a copy of this folder, and then "
    "`coevo report --against COPY` here."
)
CONTROLS = {
    "random_reward": "rewards the model at random",
    "format_only": "rewards any answer that is laid out as asked",
    "frozen_challenger": "never trains the model that writes the questions",
}


@dataclass(frozen=True)
class Conclusion:
    """The verdict is on the last round, which nobody picked."""

    verdict: str
    reasons: list[str]
    cautions: list[str]
    comparisons: list[Comparison]


def conclude(
    results: Results, others: Sequence[Run] = (), named: Sequence[str] | None = None
) -> Conclusion:
    """Judges a run beside those others, and beside the controls and seeds that coevo knows of.

    `named` takes the place of the runs that an earlier `coevo report --against` named.
    """
    if not results.settings.eval.datasets:
        reasons = [NO_TEST, *[_choice(results.scores)] * bool(results.last)]
        return Conclusion(UNTESTED, reasons, [*_cautions(results, [], [])], [])
    own = run_of(results, results.last, home().name)
    found, outdated = companions(own, others, named)
    others = [*others, *found]
    comparisons = compare([own, *others]) if others else []
    is_real = results.settings.control == "none"
    controls = [one for one in comparisons if is_real and one.is_control]
    cautions = list(_cautions(results, controls, outdated))
    if not results.last:
        reasons = [sentence(last_test(results.scores)), *beside_random_play(results)]
        return Conclusion(NOT_YET, reasons, cautions, comparisons)
    verdict, reasons = weigh(results.scores, comparisons[0] if comparisons else None, controls)
    reasons += beside_random_play(results)
    if not is_real:
        verdict = f"control only ({verdict})"  # or it could pass for the run that won
        reasons.insert(0, f"This run is a control: it {CONTROLS[results.settings.control]}.")
    reasons.append(_choice(results.scores))
    if results.stop_reason:
        reasons.append(
            f"The run stopped early after round {results.last}, {_why_it_stopped(results)}."
        )
    return Conclusion(verdict, reasons, cautions, comparisons)


def weigh(
    scores: Sequence[Score], arm: Comparison | None, controls: Sequence[Comparison]
) -> tuple[str, list[str]]:
    """Gives the verdict, in which a gain must hold over the seeds in `arm` and every control."""
    base, last, seeds = headline(scores, TEST)[0], last_test(scores), arm.seeds if arm else 1
    reasons = [sentence(last)]
    if arm and seeds > 1:
        scores, last = arm.scores, last_test(arm.scores)
        reasons.append(
            f"Over {seeds} runs that differ only in their random seed, the change is "
            f"{in_points(last)}, and the verdict rests on that."
        )
    verdict = last.verdict or NOT_YET
    if verdict == "inconclusive":
        reasons.append("That range includes zero, so the change could be chance.")
    reasons += map(_beside_control, controls)
    if verdict == "better" and any(last_test(one.scores).verdict != verdict for one in controls):
        verdict = NOT_OVER_CONTROL
        reasons.append("So the gain cannot be credited to the method.")
    elif kind := kind_of_change(base, last, scores):
        reasons.append(kind)
    return verdict, reasons + [ONE_SEED] * (seeds == 1)


def _beside_control(control: Comparison) -> str:
    gap = last_test(control.scores)
    standing = {"better": "clearly ahead of", "worse": "clearly behind"}
    return (
        f"A control run, which {CONTROLS[control.control]}, scored "
        f"{percent(before(gap))}. The real training is "
        f"{standing.get(gap.verdict or '', 'not clearly ahead of')} it: the difference in points "
        f"is {in_points(gap)}."
    )


def _choice(scores: Sequence[Score]) -> str:
    curve, best = headline(scores, TEST), best_round(scores)
    judges = "validation questions, which are kept apart from the test"
    if best is None:
        return "No round is chosen as the best, because no questions were set aside to choose by."
    if best == 0:
        return f"No round beat the untrained model on the {judges}."
    if not curve:
        return f"Round {best} did best on the {judges}."
    if best == curve[-1].round:
        return f"This last round also did best on the {judges}."
    return (
        f"Round {best} did best on the {judges}. On the test, that round's change is "
        f"{in_points(curve[best])}."
    )


def _why_it_stopped(results: Results) -> str:
    if alarm := stopping_alarm(results.settings.early_stop, results.last, results.alarms):
        return f'at the alarm "{alarm_in_words(alarm.name).title}"'
    return "because its score on the validation questions was no longer rising"


def _cautions(
    results: Results, controls: Sequence[Comparison], outdated: Sequence[str]
) -> Iterator[str]:
    settings = results.settings
    if not results.is_complete:
        yield f"The run is not finished: it has {results.last} of its {settings.rounds} rounds."
    if count := len(results.alarms):
        alarms = "an alarm, which is a sign" if count == 1 else f"{count} alarms, which are signs"
        yield f"The run raised {alarms} that training may have gone wrong."
    for warning in range_warnings(results.scores):
        yield f"{warning[0].upper()}{warning[1:]}."
    for name in outdated:
        yield (
            f"The control that {CONTROLS[name]} was tested in another way than this run, so the "
            "verdict leaves it out. Run it again under the present settings."
        )
    is_tested = results.last and settings.eval.datasets
    if is_tested and settings.control == "none" and not (controls or outdated):
        yield NO_CONTROL
    for control in controls:
        if differs := [key for key in control.differs if key != "control"]:
            named = ", ".join(differs[:MOST_NAMED]) + " and more" * (len(differs) > MOST_NAMED)
            yield (
                f"The control that {CONTROLS[control.control]} also differs from this run in "
                f"{named}, so it is not a fair one."
            )


def last_test(scores: Sequence[Score]) -> Score:
    """Finds the headline test score of the last round."""
    return headline(scores, TEST)[-1]


def before(score: Score) -> float:
    """Gives the score that this one was compared with, on the very same questions."""
    return score.score - (score.change or 0)
