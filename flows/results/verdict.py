"""Decides whether a run helped, in the one verdict that the terminal and every page show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coevo_core.data.held_out import NO_IMAGE, TEST
from coevo_core.evaluation.gains import gain_of
from coevo_core.evaluation.scores import headline, score
from coevo_core.evaluation.verdicts import in_points, percent, range_warnings, sentence
from coevo_core.recipe.traits import given_of, updated_roles
from coevo_core.records import Score
from flows.results.companions import companions
from flows.results.comparison import MOST_NAMED, Comparison, Run, compare, run_of
from flows.results.random_play import beside_random_play
from flows.results.rounds import Results
from flows.results.words import alarm_in_words
from flows.workspace.servers import home
from tasks.files import BASELINES

NOT_YET, NOT_OVER_CONTROL = "no verdict yet", "no clear gain over its control"
UNTESTED = "not tested"
NO_TEST = (
    "The run has no test set, so nothing shows whether the model got better or worse. Its rewards "
    "and its agreement with itself show only that it trained, and they also rise when it learns "
    "its own mistakes."
)
NAME_A_SET = (
    "Write some questions with their answers, and name the file in eval.datasets. The next run "
    "scores the finished rounds without training them again."
)
LABEL_A_SHEET = (
    "Training has left out {} of your rows. Write them to a file with "
    "`coevo sheet > sheet.csv`, and fill in their answers. Then "
    "`coevo run --set eval.datasets=[sheet.csv]` scores the finished rounds on them."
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
    """The verdict is on the last round that was not rolled back, which no test score picked."""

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
        held_back = given_of(results.pipeline.recipe).held_back
        reasons = [NO_TEST, LABEL_A_SHEET.format(held_back) if held_back else NAME_A_SET]
        reasons += _course(results)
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
        return Conclusion(NOT_YET, [*reasons, *_course(results)], cautions, comparisons)
    scores = [row for row in results.scores if row.round <= results.judged]
    verdict, reasons = weigh(scores, comparisons[0] if comparisons else None, controls)
    reasons += _about_baseline(results)
    if verdict == "better" and (plain := _lost_to_round_0(results)):
        verdict = "inconclusive"
        reasons.append(f"The change from that is {in_points(plain)}, so no gain is clear.")
    reasons += [*_beside_source(results), *_on_blank_images(scores), *beside_random_play(results)]
    if not is_real:
        verdict = f"control only ({verdict})"  # or it could pass for the run that won
        reasons.insert(0, f"This run is a control: it {CONTROLS[results.settings.control]}.")
    return Conclusion(verdict, reasons + _course(results), cautions, comparisons)


def weigh(
    scores: Sequence[Score], arm: Comparison | None, controls: Sequence[Comparison]
) -> tuple[str, list[str]]:
    """Gives the verdict, in which a gain must hold over the seeds in `arm` and every control."""
    last, seeds = last_test(scores), arm.seeds if arm else 1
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
    else:
        reasons.append(gain_of(last, scores).reason)
    return verdict, reasons + [ONE_SEED] * (seeds == 1)


def _on_blank_images(scores: Sequence[Score]) -> Iterator[str]:
    for blank in headline(scores, NO_IMAGE)[-1:]:
        yield (
            f"With a blank image it scores {percent(blank.score)}, a change of {in_points(blank)}."
            + " So some of any gain may come from guessing better." * (blank.verdict == "better")
        )


def _beside_control(control: Comparison) -> str:
    gap = last_test(control.scores)
    standing = {"better": "clearly ahead of", "worse": "clearly behind"}
    return (
        f"A control run, which {CONTROLS[control.control]}, scored "
        f"{percent(before(gap))}. The real training is "
        f"{standing.get(gap.verdict or '', 'not clearly ahead of')} it: the difference in points "
        f"is {in_points(gap)}."
    )


def _about_baseline(results: Results) -> list[str]:
    if not judged_test(results).baseline:
        return []
    how = "The best free way was chosen on the validation questions."
    if results.read(BASELINES, 0)[0].split == TEST:
        how = "With no validation questions, the run must beat the way that does best on the test."
    plain = percent(headline(results.scores, TEST)[0].score)
    return [f"{how} Asked just as the trained one is, the untrained model scores {plain}."]


def _beside_source(results: Results) -> Iterator[str]:
    for way in (one for one in results.read(BASELINES, 0) if one.with_source):
        said = f"With {way.way}, the untrained model scores {percent(way.score)}."
        if way.score > judged_test(results).score:
            said += " That beats this training, so if you can search the source, do that instead."
        yield said


def _lost_to_round_0(results: Results) -> Score | None:
    """Validation can choose a baseline that is weaker on the test, which must not flatter a run."""
    last = judged_test(results)
    if not last.baseline or before(last) >= headline(results.scores, TEST)[0].score:
        return None
    after, base = (results.card("", round).of_split(TEST) for round in (results.judged, 0))
    plain = last_test(score([after], [base]))
    return plain if plain.verdict != "better" else None


def _course(results: Results) -> list[str]:
    """Says which rounds were rolled back, which was best, and why the run stopped."""
    said = [
        f"Round {gate.round} was rolled back, because {gate.reason}."
        for gate in results.gates
        if gate.reason
    ]
    if results.gates and (kept := results.gates[-1].kept) != results.last:
        model = f"the model of round {kept}" if kept else "the base model"
        said.append(f"So the run ends with {model}. The verdict is on round {results.judged}.")
    said += [_choice(results)] if results.last else []
    if (stop := results.stop_reason) and stop.alarm:
        stop = stop._replace(cause=f'at the alarm "{alarm_in_words(stop.alarm.name).title}"')
    return said + [f"The run {stop}."] * bool(stop)


def _choice(results: Results) -> str:
    curve, best = headline(results.scores, TEST), results.best
    judges = "validation questions, which are kept apart from the test"
    if best is None:
        return "No round is chosen as the best, because no questions were set aside to choose by."
    if best == 0:
        return f"No round that was kept beat the untrained model on the {judges}."
    if curve and best == results.last:
        return f"This last round also did best on the {judges}."
    if not curve or best == results.judged:
        return f"Round {best} did best on the {judges}."
    return (
        f"Round {best} did best on the {judges}. On the test, that round's change is "
        f"{in_points(curve[best])}."
    )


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
    may_have_one = settings.control == "none" and updated_roles(results.recipe)
    if is_tested and may_have_one and not (controls or outdated):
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


def judged_test(results: Results) -> Score:
    """Finds the headline test score of the round that the verdict is on."""
    return headline(results.scores, TEST)[results.judged]


def before(score: Score) -> float:
    """Gives the score that this one was compared with, on the very same questions."""
    return score.score - (score.change or 0)
