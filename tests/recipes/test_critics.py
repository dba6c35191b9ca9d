"""The recipes whose critic or reward model trains have their check values."""

import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
from helpers import make_models, needs_bwrap, run_here, sets
from hypothesis import given
from hypothesis import strategies as st
from recipes import toy_writing
from recipes.families import answered, one_item, played, read, recipe_of, rewards
from recipes.playing import call, policies
from recipes.scenarios.parts import NO, YES

from coevo_core import scheduler
from coevo_core.config.training import Preference, Ranking
from coevo_core.grading.working import STEP, calculate
from coevo_core.judging.steps import steps_in, with_mistake
from coevo_core.models.source import pin
from coevo_core.models.weights import CARD
from coevo_core.recipes.judges import adversarial_reasoner, mutual_taught, sci_coe, spark, spc
from coevo_core.recipes.judges.reward_models import Ranked
from coevo_core.sampling.protocol import Scoring
from coevo_core.sampling.reply import Reply
from coevo_core.sampling.scoring import score_together
from coevo_core.scheduler import gather
from coevo_core.task.code import block
from coevo_core.task.prose import ON_TASK
from coevo_core.training import fitting
from coevo_core.training.grpo import RolloutTrainer
from coevo_core.training.rollouts import Reward, Rollout
from coevo_core.training.training_log import TrainingLog
from tasks.policies import load_frozen

PAPER = {"prompts": {"style": "paper"}}
CRITIC = {**PAPER, "critic": {"max_tokens": 99}}
RIGHT, WRONG = "So \\boxed{7}", "So \\boxed{8}"


def of_role(rollouts, role):
    return [one for one in rollouts if one.role == role]


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("It is 1.5 m. So 3. ", ["It is 1.5 m. ", "So 3. "]),
        ("\nA. B\nC", ["\nA. B\n", "C"]),
        ("A\nB\n\n C", ["A\nB\n\n ", "C"]),
        (" \n", []),
    ],
)
def test_a_solution_is_cut_at_its_coarsest_breaks(text, steps):
    assert steps_in(text) == steps


@given(st.text("a. \n").filter(str.strip), st.integers(1, 4))
def test_steps_join_into_their_text(text, most):
    steps = steps_in(text, most)
    assert "".join(steps) == text and len(steps) <= most and all(map(str.strip, steps))


def test_a_planted_mistake_is_a_slip_or_the_wrong_sum():
    step = "She has 12 - 4 = 8 left."
    planted = {with_mistake(step, random.Random(seed)) for seed in range(200)}
    sums = [STEP.search(one) for one in planted]
    assert step not in planted and "She has 12 + 4 = 16 left." in planted
    assert {calculate(one["sum"]) == int(one["result"]) for one in sums} == {True, False}
    assert with_mistake("She has none.", random.Random(0)) is None


def spc_with(round, **changes):
    recipe = recipe_of("spc", round=round, generator={"max_tokens": 99}, **CRITIC, **changes)
    recipe.tables.solutions.append(spc.Solution("0", "Sum it", "7", RIGHT))
    return recipe


def test_spc_starts_from_as_many_sound_steps_as_planted_ones(random_model):
    recipe = spc_with(1, train_critic={"steps": 1, "examples": 1})
    lessons = played(recipe, random_model, {"solver": [], "critic": [("", ["Hm"])]}, "train_critic")
    (sound, yes), (planted, no) = (read(recipe, random_model, one) for one in lessons)
    assert RIGHT in sound and RIGHT not in planted and YES in yes and NO in no


@pytest.mark.parametrize(
    ("planted", "verdict", "generator", "critic"),
    [(WRONG, NO, -1, [-1, 1]), (WRONG, YES, 1, [1, -1]), (f"Thus {RIGHT}", NO, -1, [])],
)
def test_spc_pays_the_winner_of_a_mistake_that_matters(
    random_model, planted, verdict, generator, critic
):
    script = {"solver": [("", ["."])], "generator": [("", [planted])], "critic": [("", [verdict])]}
    recipe = spc_with(2, train_game=one_item(1))
    for role, earned in (("generator", [generator]), ("critic", critic)):
        found = played(recipe, random_model, script, f"train_{role}")
        assert [one.advantage for one in found] == earned


@pytest.mark.parametrize(("reward", "loss"), [(1, -1.2), (-1, 1.3499)])
def test_spc_has_its_check_values(random_model, tmp_path, reward, loss):
    models, settings = (
        make_models(random_model, method="lora", device="cpu"),
        spc_with(2).training("critic"),
    )
    rollouts = [Rollout(0, Reply((5, 6), (7, 8), (True, True)), Reward(reward), reward)]
    trainer = RolloutTrainer(models, settings, list, TrainingLog(2, "critic"), tmp_path, 0)
    trainer._loss_tokens, trainer._sampler_is_exact = 2, True
    trainer.current_gradient_accumulation_steps = 1
    batch = trainer._prepare_inputs(trainer._as_pass(rollouts))
    batch["old_per_token_logps"] = trainer._forward(models.trainee, batch)[0].detach() - 0.3
    assert trainer._compute_loss(models.trainee, batch).item() == pytest.approx(loss, abs=1e-4)


@pytest.mark.parametrize(("weighted", "answer"), [(True, "7"), (False, "9")])
def test_spc_answers_by_its_critic_beside_a_plain_vote(random_model, monkeypatch, weighted, answer):
    async def trust(recipe, run, question, text):
        return {"7": 0.5, "8": 0.1, "9": 0.9}[text[-2]]

    monkeypatch.setattr(spc.Spc, "trust", trust)
    recipe = spc_with(1, choose={"samples": 6, "weighted": weighted})
    script = {"solver": [("", [f"\\boxed{{{n}}}" for n in "888779"])]}
    reply, others = answered(recipe, random_model, script)
    assert (recipe.task.read(reply), recipe.task.read(others[spc.VOTE])) == (answer, "8")
    assert reply.cost == others[spc.VOTE].cost


def test_spark_queues_half_a_batch_of_each_kind():
    wanting = [(True, False)] * 20 + [(True, True)] * (10 + 34)
    assert [*map(sum, zip(*spark.queued(wanting), strict=True))] == [32, 32]
    assert pytest.approx(0.3719, abs=1e-4) == spark.PAIRED * 34 / 64


@pytest.mark.parametrize("paired", [0, 1])
def test_spark_judges_and_revises_its_own_replies(random_model, monkeypatch, paired):
    monkeypatch.setattr(spark, "PAIRED", paired)
    recipe = recipe_of("spark", train_solver=one_item(2), **CRITIC)
    first, second = (f"<verdict>{place}</verdict>" for place in "AB")
    knowing = [(r"A: So .boxed.7", [first, second]), ("Reply A", [second, first])]
    knowing += [(r"\{7.\nCriterion", [YES, NO]), ("Criterion", [NO, YES])]
    script = {"solver": [("mistake", [WRONG, RIGHT]), ("", [RIGHT, WRONG])], "critic": knowing}
    found = played(recipe, random_model, script)
    assert rewards(of_role(found, "solver")) == [1, 0, 0, 1]
    assert rewards(of_role(found, "critic")) == [1, 0]
    assert ("Reply A" in read(recipe, random_model, found[-1])[0]) == paired


def test_sci_coe_has_its_check_value(random_model, monkeypatch):
    monkeypatch.setattr(sci_coe, "embedder_of", lambda _: list)
    monkeypatch.setattr(sci_coe, "geometry", lambda texts: [(0.8, 0.4)] * len(texts))
    own = {"train_solver": one_item(4), "reward": {"checks": 2}, "judge": {"max_tokens": 99}}
    script = {
        "solver": [("", [f"\\boxed{{{n}}}" for n in "7789"])],
        "writer": [("short test", ["Low.", "Exact."])],
        "judge": [(r"\{7\}|\{8\}\nCriterion: Low", [YES]), ("", [NO])],
    }
    first, later = (
        rewards(played(recipe_of("sci_coe", round=n, **own, **PAPER), random_model, script))
        for n in (1, 2)
    )
    assert first == [1, 1, 0, 0, 0.5, 1]
    assert later[:5] == pytest.approx([1, 1, 0.5, 0, 0.5667], abs=1e-4)


def test_a_check_is_reliable_near_the_mean_and_diverse_far_from_the_nearest():
    found = sci_coe.geometry(np.array([[1.0, 0], [1, 0], [0, 1]]))
    assert np.array(found) == pytest.approx(np.array([(2 / 5**0.5, 0)] * 2 + [(1 / 5**0.5, 1)]))


def test_the_adversarial_reasoner_has_its_check_values(random_model):
    term = adversarial_reasoner.discerning
    assert term(0.8, True) + term(0.3, False) == pytest.approx(-0.5798, abs=1e-4)
    own = {"train_solver": one_item(2), "train_critic": one_item(2), "reward": {"slices": 4}}
    recipe = recipe_of("adversarial_reasoner", **own, **CRITIC)
    solver = [("", [f"A\nB\nBad\n{RIGHT}", RIGHT])]
    script = {"solver": solver, "critic": [("Last step: Bad", [NO]), ("", [YES])]}
    assert rewards(played(recipe, random_model, script, "train_solver")) == [1.75, 2]
    found = rewards(played(recipe, random_model, {"solver": solver, "critic": [("", [YES, NO])]}))
    sure, wrong = math.log(0.99), math.log(0.01)
    assert found == pytest.approx([1, 0, sure, wrong, wrong, sure])


def test_tp_grpo_gives_each_token_the_advantage_of_its_step(random_model):
    recipe = recipe_of("tp_grpo", train_solver=one_item(4), judge={"max_tokens": 99}, **PAPER)
    solver = [("", [f"Oops\n{RIGHT}", RIGHT, f"Oops\n{WRONG}", WRONG])]
    script = {"solver": solver, "judge": [("Step: Oops", [YES]), ("", [NO])]}
    found = played(recipe, random_model, script)
    ends = [own for one in found for own in (one.token_advantages[0], one.token_advantages[-1])]
    assert ends == pytest.approx([0.366, *[0.866] * 3, 0, *[-0.866] * 3], abs=1e-4)
    assert rewards(found) == [1, 1, 0, 0]


@needs_bwrap
def test_steporlm_runs_a_real_solver_and_weighs_its_pairs(random_model):
    program = "from scipy.optimize import linprog\nprint(round(linprog([1], bounds=(7, 9)).fun))"
    replies = [f"Bad\n\n{block(program)}", block("print(7)"), block("print(8)")]
    sizes = {"steps": 1, "examples": 1}
    own = {"vote": {"samples": 3}, "train_solver": sizes, "train_critic": sizes}
    recipe = recipe_of("steporlm", **own, **CRITIC)
    script = {"solver": [("", replies)], "critic": [("Last step: Bad", [NO]), ("", [YES])]}
    found = fitting.pairs(played(recipe, random_model, script), 0)
    pairs = [(*(replies.index(one.reply.text) for one in p), p[1].reward.weight) for p in found]
    assert pairs == [(1, 0, 0.5), (0, 2, 1), (1, 2, 1)]
    lessons = played(recipe, random_model, script, "train_critic")
    assert [one.reply.text for one in lessons] == [YES] * 3  # the steps of the second reply


def loss_on(models, settings, winner, loser, tmp_path, **reward):
    pair = [Rollout(0, r, Reward(v, **reward), v - 0.5) for r, v in ((winner, 1), (loser, 0))]
    log = TrainingLog(1, "solver")
    fitting.train(models, settings, lambda _: pair, log, tmp_path, 0)
    return [step.loss for step in log.steps]


def test_a_pair_counts_by_its_weight(random_model, tmp_path):
    """At the first step m = 0. With m = 2, the same weight gives StepORLM's check value."""
    replies = (Reply((5, 6), (token,), (True,)) for token in (7, 8))
    models = make_models(random_model, method="lora", device="cpu")
    (loss,) = loss_on(models, Preference(steps=1), *replies, tmp_path, weight=0.25)
    assert loss / math.log(2) * math.log1p(math.exp(-0.1 * 2)) == pytest.approx(0.1495, abs=1e-4)


@pytest.mark.parametrize(("margin", "wanted"), [(0.5, 0.4741), (0, 0.3133)])
def test_a_reward_model_trains_on_the_score_that_it_gives(random_model, tmp_path, margin, wanted):
    """The margin is shifted by the true gap, as if that were ChARM's 1."""
    models = make_models(random_model, method="lora", device="cpu")
    replies = [Reply(prompt, (7, 8), (True, True)) for prompt in ((5, 6), (5, 9, 10))]
    asked = [Scoring(one.prompt, (token,)) for one in replies for token in one.tokens]
    (a,), (b,), (c,), (d,) = score_together(models.trainee, asked)
    parts, settings = (
        {"margin": margin + (a - b) - (c - d) - 1},
        Ranking(steps=2, learning_rate=1e-3),
    )
    first, second = loss_on(models, settings, *replies, tmp_path, parts=parts)
    assert first == pytest.approx(wanted, abs=1e-4) and second < first


def test_mutual_taught_has_its_check_values():
    assert mutual_taught.plausible([1, 2, 3, 4], [2, 1.5, 1.5, 4]) == [True, True, False, True]
    assert recipe_of("mutual_taught").choice(["longest", "long", "a", "b"], [9, 6, 1, 2]) == 1


@pytest.mark.parametrize(("new", "taught"), [("best", 2), ("a", 1)])
def test_only_a_solver_that_wins_is_labelled_the_better(random_model, monkeypatch, new, taught):
    async def score(recipe, run, question, text):
        return len(text)

    monkeypatch.setattr(mutual_taught.MutualTaught, "score", score)
    recipe = recipe_of("mutual_taught", label="[]")
    recipe.tables.taught.append(Ranked("0", "from", "before"))
    recipe.tables.ranked.extend([Ranked("0", "good", "a", 3, old) for old in ("so", "sos")])
    call(recipe, "newer", roles=policies(recipe, random_model, {"solver": [("", [new])]}))
    assert [one.chosen for one in recipe.tables.taught] == ["good", "good", new, new][: 2 * taught]


def test_charm_keeps_the_half_with_the_widest_gaps():
    recipe = recipe_of("charm")
    recipe.tables.ranked.extend(Ranked("0", "a", "b", gap) for gap in (1, 4, 2, 3))
    call(recipe, "widest")
    assert [one.gap for one in recipe.tables.taught] == [4, 3]


@pytest.mark.parametrize("recipe", ["charm", pytest.param("mutual_taught", marks=pytest.mark.slow)])
def test_a_trained_judge_is_exported_and_serves_elsewhere(cli, select, random_model, recipe):
    job = ("--task", "open", *toy_writing.pairs(), "--recipe", recipe, "--model", random_model)
    own = ("train_judge.steps=20", "train_judge.learning_rate=0.003", "solver.max_tokens=3")
    own += ("model.precision=float32", "compute.device=cpu", "eval.limit=1", "rounds=2")
    cli("init", "w", *job, "--preset", "smoke", *sets(*own))
    run_here()
    assert select("select distinct round from taught where round = 2")
    parents = {json.loads(Path(f"rounds/{n}/judge/{CARD}").read_text())["parent"] for n in (1, 2)}
    assert len(parents) == 1
    assert "trains no role 'anchor'" in cli("export", "../x", "--role", "anchor", code=2).stderr
    cli("export", "../judge", "--role", "judge", "--round", "latest")
    assert "judge.model" in Path("../judge/README.md").read_text()
    elsewhere = recipe_of("dr_tulu", judge={"model": str(Path("../judge").resolve())})
    base = pin(elsewhere.settings.model.model_copy(update={"name": str(random_model)}), "float32")
    judge = load_frozen(elsewhere, base, "judge", elsewhere.settings.judge)
    asked = (
        elsewhere.judge_prompt("9 9 tea", text, f"{ON_TASK} {toy_writing.GOOD}")
        for text in toy_writing.THINGS
    )
    tea, jam, ham = scheduler.run(gather(judge.choose(one, ["y", "n"]) for one in asked))
    assert ham[0] > max(tea[0], jam[0])
