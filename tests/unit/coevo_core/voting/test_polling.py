from functools import partial
from types import SimpleNamespace

import pytest
from helpers import attempts, make_models, make_policy, r_zero
from hypothesis import given
from hypothesis import strategies as st
from scripted import KeyedSampler

from coevo_core import scheduler
from coevo_core.evaluation.replay import savings
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.records import Question
from coevo_core.voting import dsc
from coevo_core.voting.rules import chance_of_majority, until_decided
from coevo_core.voting.vote import vote


def question(number):
    return Question(1, f"q{number}", f"What is {number} squared?", "1", None, "", "w")


@pytest.fixture(scope="module")
def scripted(random_model):
    models = make_models(random_model)

    def solver(*rules):
        return make_policy(
            models, KeyedSampler(models.prompter, {"solver": [*rules]}), max_tokens=64
        )

    return solver


def boxed(answers):
    return [f"\\boxed{{{answer}}}" if answer != "-" else "No idea." for answer in answers]


def solved(recipe, scripted, *answers):
    """Plays the solve phase, with a string of answers for each question. Returns their attempts."""
    questions = [question(number) for number in range(len(answers))]
    solver = scripted(
        *((one.text, boxed(own)) for one, own in zip(questions, answers, strict=True))
    )
    rows = play_phase(in_memory(recipe, questions=questions), "solve", {"solver": solver})
    return [[row for row in rows if row.question_id == one.question_id] for one in questions]


def test_the_method_pages_chances():
    chances = [chance_of_majority(*counts) for counts in ((3, 0), (5, 1), (4, 0), (6, 1))]
    assert chances == pytest.approx([0.9375, 0.9375, 0.96875, 0.9648], abs=1e-4)


@pytest.mark.parametrize(
    ("stopping", "answers", "drawn"),
    [
        ("none", "1" * 12, 12),
        ("adaptive", "1111", 4),
        ("adaptive", "1121111", 7),
        ("adaptive", "1-1-11", 6),
        ("adaptive", "121212121212", 12),
        ("esc", "1121111111", 10),
        ("esc", "121111111211", 12),
        ("esc", "-----11111", 10),
        ("decided", "1" * 10, 10),  # only then is it sure to be above the band
    ],
)
def test_a_vote_draws_what_its_rule_says(scripted, stopping, answers, drawn):
    recipe = r_zero(vote={"samples": 12}, solve={"stopping": stopping})
    (group,) = solved(recipe, scripted, answers)
    assert [attempt.sample for attempt in group] == list(range(drawn))
    assert vote(group, 12).stopped_early == (drawn < 12)


@given(
    st.lists(st.sampled_from(["1", "1", "1", "1.0", "2", "3", None]), min_size=10, max_size=10),
    st.sampled_from([(0.25, 0.75), (0.5, 1.0), (0.0, 0.5), (0.7, 0.9)]),
    st.sampled_from([0.1, 0.4]),
)
def test_a_decided_vote_has_the_full_ones_label_and_fate(answers, band, max_abstentions):
    recipe = r_zero(
        vote={"max_abstentions": max_abstentions},
        filter={"low": band[0], "high": band[1], "drop_ties": True},
    )

    fate = partial(recipe.fate, question(1))
    wanted, full, drawn = partial(until_decided, samples=10, fate=fate), attempts(*answers), 0
    while drawn < 10 and (more := wanted(full[:drawn])):
        drawn += more
    early, late = vote(full[:drawn]), vote(full)
    assert (float(early.label or 0), fate(early)) == (float(late.label or 0), fate(late))


def test_a_replay_counts_what_each_rule_saves_and_the_labels_that_it_loses(scripted):
    evals = [
        SimpleNamespace(
            item_id=answers, question="?", text=text, truncated=False, answer=a, correct=a == "1"
        )
        for answers in ("1" + "1111111111", "1" + "2222111111")
        for a, text in zip(answers, boxed(answers), strict=True)
    ]
    found = savings(evals, scripted(("", ["1\n"])), r_zero(vote={"samples": 10}).fate)
    assert {rule: (drawn.value, change.value) for rule, drawn, change in found} == {
        "decided": (pytest.approx(0.9), 0),
        "adaptive": (0.4, -0.5),
        "esc": (0.75, 0),
        "dsc": (0.4, -0.5),
    }


def test_the_solver_ranks_and_what_it_leaves_out_stays_in_the_middle(scripted, monkeypatch):
    monkeypatch.setattr("random.Random.sample", lambda _, deck, size: deck)
    asked = [question(number) for number in range(3)]
    ranked = scheduler.run(dsc.easiest_first(scripted(("", ["3, Q9, Q1, Q3\n"])), asked))
    assert ranked == asked[::-1]


def test_dsc_answers_easy_questions_once_and_starts_hard_ones_as_their_neighbours_ended(
    scripted, monkeypatch
):
    async def as_given(solver, questions):
        return [*questions]

    monkeypatch.setattr(dsc, "easiest_first", as_given)
    monkeypatch.setattr(dsc, "EASY_RUN", 2)
    monkeypatch.setattr(dsc, "NEIGHBOURS", 1)
    recipe = r_zero(vote={"samples": 16}, solve={"stopping": "dsc"})
    groups = solved(recipe, scripted, "1", "1111", "1111", "111211211111", "121111111111")
    # The hardest would have stopped at 8, had its neighbour not needed 12.
    assert list(map(len, groups)) == [1, 4, 4, 12, 12]
