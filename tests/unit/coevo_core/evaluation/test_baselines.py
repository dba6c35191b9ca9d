"""A run is judged against the best that its untrained model does for free."""

import pytest
from helpers import make_models, make_policy, r_zero
from scripted import KeyedSampler

from coevo_core.evaluation.baselines import CALIBRATED, GREEDY, STYLES, Baselines
from coevo_core.evaluation.eval_sets import eval_sets, marks
from coevo_core.evaluation.gains import gain_of
from coevo_core.evaluation.scores import Scorecard, headline, score
from coevo_core.evaluation.selection import chosen_way
from coevo_core.recipe.in_memory import in_memory
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.records import HeldOut

RIGHT, WRONG = "\\boxed{14}", "\\boxed{3}"
NAMES = {"test": "word_problems", "validation": "word_problems_validation"}
WITH_EXAMPLES = "assistant.*"  # an earlier turn of the model's own


@pytest.fixture(scope="module")
def judge(random_model):
    models = make_models(random_model)

    def judge(recipe, items, untrained, trained, odds=None):
        """Gives the ways that were tried, and the trained model's scores against the best."""
        sets = eval_sets(recipe, items)

        def answers(script, own):
            sampler = KeyedSampler(models.prompter, {"solver": script})
            decode = models.prompter.decode
            sampler.score = lambda _, asked: [
                [odds(*map(decode, (r.prompt, r.tokens)))] for r in asked
            ]
            roles = {"solver": make_policy(models, sampler, max_tokens=30)}
            return [row for one in own for row in one.evaluate(roles)]

        base, after = (
            Scorecard("a", [one.protocol for one in sets], marks(answers(script, sets)))
            for script in (untrained, trained)
        )
        ways, free = Baselines(sets).find_best(base, lambda _, own: answers(untrained, own))
        return ways, score([after], [base.with_baseline(chosen_way(ways), [*marks(free)])])

    return judge


def sums(*splits, **settings):
    validation = [NAMES["validation"]] * ("validation" in splits)
    recipe = r_zero(eval={"validation": validation, "samples": 2, **settings})
    numbered = ((split, str(number)) for split in splits for number in range(20))
    return recipe, [HeldOut(0, s, NAMES[s], n, f"{s}{n}", "14") for s, n in numbered]


def test_what_worked_examples_give_for_free_is_no_gain(judge):
    untrained = [(WITH_EXAMPLES + r"(test|validation)\d", [RIGHT]), ("", [WRONG])]
    ways, scores = judge(*sums("test", "validation"), untrained, [("", [RIGHT])])
    assert [(one.split, one.score) for one in ways] == [("validation", 0), ("validation", 1)]
    (test,), (validation,) = (headline(scores, split) for split in NAMES)
    assert (test.baseline, test.change, test.verdict) == (STYLES["examples"], 0, "inconclusive")
    assert {row.change for row in scores if (row.split, row.metric) == ("test", "pass@2")} == {0}
    assert (validation.baseline, validation.change) == (None, 1)


@pytest.mark.parametrize(("splits", "change"), [(("test", "validation"), 1), (("test",), 0)])
def test_validation_chooses_and_without_it_the_run_must_beat_every_way(judge, splits, change):
    untrained = [(WITH_EXAMPLES + r"test\d", [RIGHT]), ("", [WRONG])]
    _, scores = judge(*sums(*splits), untrained, [("", [RIGHT])])
    assert headline(scores, "test")[0].change == change


def test_a_sampled_headline_must_beat_greedy_decoding(judge):
    untrained = [("", [RIGHT, RIGHT, WRONG])]
    _, scores = judge(*sums("test", "validation", metric="pass@1"), untrained, [("", [RIGHT])])
    (test,) = headline(scores, "test")
    assert (test.baseline, test.change, test.verdict) == (GREEDY, 0, "inconclusive")


def test_a_calibrated_choice_is_the_baseline_of_a_model_that_favours_one_label(judge):
    def odds(prompt, label):
        return -9 * (label == "dog") + 2 * (f"Text: {label}" in prompt)

    own = {"classify": {"labels": ["cat", "dog"]}, "eval": {"datasets": ["a.csv"], "samples": 4}}
    recipe = in_memory(configure(preset_values("calibrated_labels", "smoke") | own))
    labels = enumerate(["cat", "dog"] * 10)
    items = [HeldOut(0, "test", "a", str(n), f"{one} {n}", one, "classify") for n, one in labels]
    trained = [("Text: cat", ["cat"]), ("", ["dog"])]
    ways, scores = judge(recipe, items, [("", ["Pets"])], trained, odds)
    assert [one.score for one in ways] == [0, 0.5, 1] * 2
    (test,) = headline(scores, "test")
    assert (test.baseline, test.change, gain_of(test, scores).kind) == (CALIBRATED, 0, "nothing")
    (sampled,) = (row for row in scores if (row.metric, row.grading) == ("pass@1", "lenient"))
    assert 0 < sampled.change < 0.3  # the baseline's samples follow its calibrated odds
