"""The formulas of R-Zero's relatives, and their batches played with scripted replies."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from coevo_core.play.scene import Scene
from helpers import attempts, make_models, make_policy, run_here, sets
from paths import DOCS
from pytest import approx
from scripted import PAIR, assert_first_gain_on_last, likelihood, paper, scripted_policies

from coevo_core.config.training import Imitation, Preference
from coevo_core.evaluation.health import measure_health, with_judge
from coevo_core.grading.tags import box_format, tag_format
from coevo_core.judging.ratings import UNREADABLE, Rating, rating_of, read_score, read_verdict
from coevo_core.recipes.baselines.adastar import moved_back
from coevo_core.recipes.questions.copying import originality
from coevo_core.recipes.questions.opensir import novelty
from coevo_core.recipes.questions.prism import rarity, zone
from coevo_core.recipes.questions.r_diverse import memory_penalty
from coevo_core.records import Decision, PoolEntry, Question, Verdict, Vote
from coevo_core.sampling.reply import Reply
from coevo_core.training import fitting
from coevo_core.training.rollouts import Reward, Rollout
from coevo_core.training.training_log import TrainingLog
from coevo_core.voting.vote import vote

SOURCE = "How many primes lie below 30?"
GOOD, BAD = "<question>Count the squares under fifty.</question>\\boxed{7}", "I cannot."
RIGHT, WRONG = "So \\boxed{7}", "Maybe \\boxed{9} then"


def rated(score):
    return Rating((score - 1) / 9, None, [])


def scores(*numbers):
    return [f"<score>{number}</score>" for number in numbers]


def test_only_a_tagged_score_on_the_scale_is_a_verdict():
    assert [read_score(text) for text in scores(1, 10, "4/10")] == [0, 1, approx(1 / 3)]
    assert {read_score(text) for text in ("I give it 9", "<score>9", *scores(0, 85, ""))} == {None}
    lost = rating_of([Reply((), text="9")])
    assert (lost.value, lost.problem, lost.reaches(0.3)) == (0.5, UNREADABLE, False)
    assert [tag_format("<a>x</a>" * n, "a") for n in (0, 1, 2)] == [0, 1, 0.5]
    assert [box_format(RIGHT * n) for n in (0, 1, 2)] == [0, 1, 0.5]


def test_a_weighed_judge_gives_its_mean_score_unless_it_would_write_none():
    def verdict(*odds):
        return read_verdict(Reply((), text="<score>1</score>", odds=odds))

    assert verdict(("9", 0.3), (" 9", 0.3), ("3", 0.2), ("no", 0.2)) == approx(6.5 / 9)
    assert (verdict(("9", 0.4), ("no", 0.6)), verdict()) == (None, 0)
    assert verdict(("1", 0.9), ("9", 0.1)) is None  # it may have meant 10


def test_a_judge_is_checked_against_true_answers():
    cases = (("q", "7", 1.0), ("q", "9", 1.0), ("q", None, 0.0), ("q", "7", None), ("x", "7", 1.0))
    verdicts = [Verdict(1, id_, "answer", answer, "", score) for id_, answer, score in cases]
    health = with_judge(measure_health(1, *[[]] * 6), verdicts, [PoolEntry(0, "q", "?", "7")])
    assert (health.unreadable, health.verdicts_checked) == (0.2, 3)
    assert health.judge_agreement == approx(2 / 3)


def test_the_check_values():
    variant = Question(1, "q", "A die is thrown twice; give the odds.", "1", None, "", "w")
    split, ttcs = Vote(1, "q", "1", 0.3, 10, 0, False, 0), paper("ttcs")
    assert ttcs.challenger_reward(SOURCE, variant, split, 0.125).value == approx(0.6862, abs=1e-4)
    copy = replace(variant, text="How many primes lie below 47?")
    assert ttcs.challenger_reward(SOURCE, copy, split, 0.125).value == 0
    assert originality("Solve $2x + 3 = 9$ now.", "Please solve $5y + 1 = 16$, now.") == 0
    assert paper("opensir").question_reward(0.75, 400, novelty([0.6]), True).value == approx(1.5125)
    answers = [rated(score) for score in (10, 10, 1, 4, 7)]
    earned = [paper("mae").question_reward(rated(score), answers, 1).value for score in (8, 7)]
    assert earned == approx([0.7259, 0.5556], abs=1e-4)
    sage = paper("sage")
    earned = [sage.question_reward(rated(q), s, 1).value for q, s in ((8, 0.25), (8, 1), (7, 0))]
    (match,) = sage.subject.matches([PoolEntry(0, "q", "?", "7")], [Reply((), text=RIGHT)])
    earned.append(sage.solver_reward(match, rated(7)).value)
    assert earned == approx([0.8426, 0.5926, 0.8333, 0.9333], abs=1e-4)
    utilities = [paper("socratic_zero").utility(success) for success in (0.5, 0.25, 0)]
    assert utilities == approx([1, 0.4578, 0.0439], abs=1e-4)
    assert [paper("adastar", n).training("solver").steps for n in (1, 2, 3)] == [40, 48, 57]
    assert moved_back(100, 60) == 36
    assert memory_penalty([0.9, 0.2, 0.1]) == approx(0.275)
    worth = [zone(p) * (1 + 5 * rarity([1, 1], 0)) for p in (0.75, 0.6, 0.4)]
    assert worth == approx([2.8394, 1.7746, 0], abs=1e-4)


def test_anchors_are_kept_by_their_true_success_and_weigh_double():
    pool, band = [PoolEntry(0, "given-1", SOURCE, "10")], {"low": 0.3, "high": 0.7}
    recipe = paper("r_zero", pool=pool, anchors={"enabled": True}, filter=band)
    questions = [Question(1, f"{n}", SOURCE, "10", None, "", "", "given") for n in (2, 3, 7, 8)]
    votes = {
        f"{n}": vote(attempts(*["10"] * n, *["9"] * (10 - n)), truth="10") for n in (2, 3, 7, 8)
    }
    _, kept, _, _ = decisions = recipe.select(questions, votes)
    assert [one.kept for one in decisions] == [False, True, True, False]
    assert (kept.label, recipe.solver_reward("10", kept).weight) == ("10", 2)


def test_three_in_ten_of_the_solvers_questions_are_replayed():
    pool = [PoolEntry(1, f"old{n}", "?", "1", joined=1) for n in range(9)]
    recipe = paper("r_zero", 2, pool, memory={"enabled": True})
    replayed = recipe.remember([Decision(2, f"{n}", True, "kept", "!", "1") for n in range(7)], 0)
    assert (len(replayed), len(recipe.notes.pool)) == (3, 16)


JUDGED = {"train_solver": PAIR, "judge": {"samples": 1}, "reward": {"attempts": 1}}
# Each role's replies in order. In every role that trains, the first is better than the last.
CURED = {name: {"enabled": True} for name in ("anchors", "memory", "coverage")}
SCRIPTS = {
    "r_zero": (
        {"train_challenger": PAIR, "vote": {"samples": 4}, **CURED},
        {"challenger": [GOOD, BAD], "solver": [RIGHT, RIGHT, RIGHT, WRONG]},
    ),
    "ttcs": (
        {"train_challenger": PAIR, "vote": {"samples": 2}},
        {"challenger": [GOOD, BAD], "solver": [RIGHT, WRONG]},
    ),
    "ttrl": (
        {"train_solver": PAIR, "vote": {"samples": 3}},
        {"solver": [RIGHT, WRONG, RIGHT]},
    ),
    "adastar": (
        {"train_solver": {"steps": 1, "examples": 2}},
        {"solver": [RIGHT, WRONG, WRONG]},
    ),
    "opensir": (
        {"train_solver": PAIR, "reward": {"attempts": 3}},
        {
            "challenger": [f"{GOOD}<concepts>powers</concepts>", GOOD[:12]],
            "solver": [RIGHT, RIGHT, WRONG],
        },
    ),
    "mae": (
        JUDGED,
        {
            "challenger": [GOOD, BAD],
            "solver": [WRONG, RIGHT, WRONG],
            "judge": [*scores(9, 2, 9), "".join(scores(2, 2))],
        },
    ),
    "sage": (
        JUDGED,
        {
            "challenger": [GOOD, BAD],
            "planner": ["<plan>List them.</plan>", "Guess."],
            "solver": [WRONG, RIGHT, WRONG],
            "judge": [*scores(9, 9), "".join(scores(2, 2))],
        },
    ),
    "socratic_zero": (
        {"reward": {"attempts": 2}},
        {"solver": [RIGHT, WRONG, RIGHT, WRONG], "teacher": [*scores(9, 2), GOOD, RIGHT, RIGHT]},
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_better_episode_gets_the_higher_advantage_and_gains_probability(random_model, name):
    changes, script = SCRIPTS[name]
    pool = [PoolEntry(0, f"given-{n}", SOURCE, "7") for n in range(1 + (name == "adastar"))]
    embeddings = (
        {"embeddings": {"model": str(random_model)}} if name in ("opensir", "r_zero") else {}
    )
    recipe, models = (
        paper(name, 1, pool, **changes, **embeddings),
        make_models(random_model, method="lora"),
    )
    policies = scripted_policies(models, recipe, script)
    if name in ("ttcs", "r_zero"):
        episodes = recipe.challenger_episodes(policies["challenger"], policies["solver"], 0)
    else:
        episodes = recipe.play(Scene(recipe, policies, 0))
    assert not any(list(policy.sampler.texts) for policy in policies.values())
    assert len({e.role for e in episodes}) == {"opensir": 2, "mae": 3, "sage": 4}.get(name, 1)
    if name == "opensir":
        tokens = zip(episodes[0].reply.tokens, episodes[0].reply.sampled, strict=True)
        assert "powers" not in models.prompter.decode(token for token, trains in tokens if trains)

    assert_first_gain_on_last(models, recipe.training("solver"), episodes)


def test_socratic_zeros_challenger_imitates_most_what_the_solver_half_solves(random_model):
    models, recipe = make_models(random_model, method="lora"), paper("socratic_zero")
    written = {"Add 3 and 4.": 0.5, "Why is the sky blue?": 0.0}
    pool = [PoolEntry(1, text, text, request=SOURCE, success=s) for text, s in written.items()]
    half, unsolved = episodes = recipe.lessons(make_policy(models, None), pool)
    assert half.advantage > 20 * unsolved.advantage > 0
    before = [likelihood(models, episode.reply) for episode in episodes]
    settings = Imitation(steps=1, learning_rate=1e-3)
    fitting.train(models, settings, lambda _: episodes, TrainingLog(1, "challenger"), Path("c"), 0)
    gains = [likelihood(models, e.reply) - old for e, old in zip(episodes, before, strict=True)]
    assert gains[0] > max(gains[1], 0)


@pytest.mark.parametrize("kind", [Imitation, Preference])
@pytest.mark.parametrize("method", ["lora", "full"])
def test_sft_and_dpo_have_the_gradients_of_their_formulas(random_model, kind, method):
    models = make_models(random_model, method=method, train_batch=2)
    replies = [
        Reply((10, 11), tuple(range(20, 22 + n)), (False,) + (True,) * (1 + n)) for n in range(4)
    ]
    weights = [1.0, 0.5, 0.5, 0.25] if kind is Imitation else [1.0, -1.0, -1.0, -1.0]
    episodes = [Rollout(0, reply, Reward(w), w) for reply, w in zip(replies, weights, strict=True)]
    logs = [likelihood(models, reply) for reply in replies]
    loss = -sum(w * log for w, log in zip(weights, logs, strict=True)) / 10
    if kind is Preference:
        ratios = torch.stack([log - log.detach() for log in logs])
        loss = -torch.nn.functional.logsigmoid(0.1 * (ratios[0] - ratios[1:])).mean()
    slopes = torch.autograd.grad(loss, [p for p in models.trainee.parameters() if p.requires_grad])
    fitting.train(
        models, kind(steps=1), lambda _: episodes, journal := TrainingLog(1, "solver"), Path("c"), 0
    )
    expected = [loss.item(), torch.cat([slope.flatten() for slope in slopes]).norm().item()]
    assert [journal.steps[0].loss, journal.steps[0].grad_norm] == approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", ["Brief", "Echo"])
def test_the_guides_code_runs(cli, select, versatile_model, name):
    guide = (DOCS / "extending.md").read_text()
    (code,) = [
        one for one in re.findall(r"```python\n(.*?)```", guide, re.S) if f"class {name}(" in one
    ]
    Path(f"my_{name}.py").write_text(code)
    Path("sums.csv").write_text("question\nSum 1 2\nSum 3 4\n")
    own = "given.source=sums.csv" if name == "Echo" else "train_solver.prompts=2"
    tiny = sets(f"model.name={versatile_model}", "eval.limit=2", own)
    cli("init", "w", "--recipe", f"my_{name}:{name}", "--preset", "smoke", *tiny)
    run_here()
    rows = select(
        "select distinct role, parts['words'] > 0 paid from rollouts where advantage != 0"
    )
    assert {row["role"] for row in rows} == {"challenger", "solver"}
    assert any(row["paid"] for row in rows) == (name == "Brief")
