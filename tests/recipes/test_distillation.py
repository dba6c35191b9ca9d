"""Learning from token scores has its methods' check values, and the right gradient."""

import math
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
import torch
from helpers import DEVICE, change, make_models, run_here, sets
from recipes import taught
from recipes.families import one_item, played, read, recipe_of, rewards, saying
from recipes.scenarios.parts import boxed
from recipes.taught import FILLERS, THINGS
from scripted import likelihood
from tiny import save_random_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from coevo_core.config.training import Imitation, OneRollout
from coevo_core.errors import InputError
from coevo_core.recipes.distillation import remit, vpd
from coevo_core.recipes.distillation.gaps import gap_reward
from coevo_core.sampling.reply import Reply
from coevo_core.training import fitting, grpo
from coevo_core.training.controls import solver_rollouts
from coevo_core.training.rollouts import Reward, Rollout
from coevo_core.training.training_log import TrainingLog
from flows.run.forecast import estimate_seconds
from flows.workspace import preflight
from tasks.catalog import stages_of


def test_a_gap_has_its_check_value():
    reply = Reply((1,), (2, 3), (True, False), (math.log(0.2), 0.0))
    assert gap_reward([math.log(0.6), -9], reply).value == pytest.approx(1.0986, abs=1e-4)


def test_advantages_by_token_give_the_gradient_of_a_weighted_cross_entropy(random_model, tmp_path):
    models, weights = make_models(random_model, method="full"), (1.5, -0.5, 0.0)
    reply = Reply((5, 6), (7, 8, 9), (True,) * 3)
    parts = [replace(reply, sampled=tuple(n == place for n in range(3))) for place in range(3)]
    (
        -sum(w * likelihood(models, one) for w, one in zip(weights, parts, strict=True)) / 3
    ).backward()
    expected = torch.cat([one.grad.flatten() for one in models.trainee.parameters()]).norm()
    models.trainee.zero_grad()
    rollouts = [Rollout(0, reply, Reward.of_tokens(weights, reply.sampled), 1.0)]
    settings = OneRollout(batches=1, prompts=1, prompts_per_update=None, kl=0)
    grpo.train(models, settings, lambda _: rollouts, log := TrainingLog(1, "solver"), tmp_path, 0)
    assert log.steps[0].grad_norm == pytest.approx(float(expected), rel=1e-4)
    with pytest.raises(InputError, match="needs an update by GRPO"):
        log = TrainingLog(1, "solver")
        fitting.train(models, Imitation(steps=1), lambda _: rollouts, log, tmp_path / "sft", 0)


def test_a_random_reward_moves_the_advantages_among_the_tokens():
    reply = Reply((1,), (2,) * 9, (True,) * 9, (-1.0,) * 9)
    rollout = Rollout(0, reply, Reward.of_tokens(range(9), reply.sampled), 1.0)
    (found,) = solver_rollouts("random_reward", [rollout], str, 0)
    assert found.token_advantages != sorted(found.token_advantages) == [*range(9)]


def test_distil_first_imitates_and_then_follows_the_teachers_scores(random_model):
    script = saying(solver=1, teacher=7) | {"scores": {"teacher": -0.25}}
    own = {"practice": {"sft_rounds": 1}, "train_solver": {"prompts": 1}}
    first, second = (
        played(recipe_of("distil", round=n, **own), random_model, script) for n in (1, 2)
    )
    assert {one.reply.text for one in first} == {*boxed(7)}
    assert [(one.reply.text, {*one.token_advantages}) for one in second] == [(*boxed(1), {0.75})]


def test_a_teacher_with_other_tokens_or_none_is_refused_before_any_weights_load(
    random_model, tmp_path
):
    save_random_model(more := tmp_path / "more", words=["zebra"])
    own = {"model": {"name": str(random_model)}, "teacher": {"model": str(more)}}
    preflight.check(recipe_of("distil", prompts={"style": "paper"}, **own))
    save_random_model(other := tmp_path / "other", texts=["zebra zebu zebra zebu"] * 99)
    for teacher, cause in ((str(other), "has other tokens"), (None, "name the model")):
        own = {"model": {"name": str(random_model)}, "teacher": {"model": teacher}}
        with pytest.raises(InputError, match=cause):
            preflight.check(recipe_of("distil", prompts={"style": "paper"}, **own))


def test_vpd_follows_the_slope_of_its_teachers_loss():
    ratios = torch.tensor([3.0, -1.0], requires_grad=True)
    margins = torch.tensor([1, -1]) * (0.1 * ratios - 0.1)
    (loss := -torch.nn.functional.logsigmoid(margins).sum()).backward()
    assert loss.item() == pytest.approx(1.1963, abs=1e-4)
    losses, slopes = zip(*vpd.teacher_terms([(3.0, True), (-1.0, False)]), strict=True)
    assert sum(losses) == pytest.approx(loss.item())
    assert slopes == pytest.approx((-ratios.grad).tolist())


@pytest.mark.parametrize("batch", [0, 1])
def test_vpd_shows_its_teacher_another_right_reply(random_model, batch):
    recipe = recipe_of("vpd", train_solver=one_item(3))
    script = {"solver": [("", [*boxed(7, 1), "Or \\boxed{7}"])], "scores": {"solver": -0.5}}
    rollouts = played(recipe, random_model, script, batch=batch)
    assert rewards(one for one in rollouts if one.role == "solver") == [0.5] * 3
    hinted = [one for one in rollouts if one.role == "hinted"]
    assert [one.token_advantages[0] > 0 for one in hinted] == [True, False, True] * (batch == 0)
    assert all(one.reply.text not in read(recipe, random_model, one)[0] for one in hinted)


@pytest.mark.parametrize(("batch", "is_own"), [(2, True), (3, False), (5, True)])
def test_copd_distils_on_the_other_experts_domain(random_model, batch, is_own):
    own = {"embeddings": {"model": str(random_model)}, "train_solver": one_item(2)}
    recipe = recipe_of("copd", ["Sum it", "Why is the sky so blue?"], **own)
    script = {"solver": [], "expert_1": [("", boxed(7, 1))], "scores": {"expert_2": -3}}
    rollouts = played(recipe, random_model, script, batch=batch)
    assert rewards(rollouts) == ([1, 0] if is_own else [-2, -2])
    (question,) = recipe.domains["expert_1" if is_own else "expert_2"]
    assert question.text in read(recipe, random_model, rollouts[0])[0]


def test_remit_has_its_check_values():
    expected = [1.2, 1.0997, 0.9003, 0.8]
    assert remit.token_weights([1, 0.4, 0, -0.6], 0.2) == pytest.approx(expected, abs=1e-4)
    assert remit.token_weights([2, 2], 0.2) == remit.token_weights([1, 5], 0) == [1, 1]


@pytest.mark.slow
def test_remit_learns_its_text_and_most_the_words_that_its_teacher_favours(cli, tmp_path):
    """The words follow one opening equally often, so plain training makes them equally likely."""
    for number, (thing, filler) in enumerate(product(THINGS[:2], FILLERS)):
        Path(f"docs/{number}").mkdir(parents=True)
        Path(f"docs/{number}/Menu.md").write_text(f"# Menu\n\nGet {thing} {filler}")
    flags = taught.tiny_flags(model := tmp_path / "model", ["Menu", "Get"])[:4]
    teacher = AutoModelForCausalLM.from_pretrained(model)
    tokenizer = AutoTokenizer.from_pretrained(model)
    favoured, other = (tokenizer.encode(f" {thing}")[0] for thing in THINGS[:2])
    ids = torch.tensor([tokenizer.encode(f"Menu\n# Menu\n\nGet {THINGS[0]}")])
    optimiser = torch.optim.AdamW(teacher.parameters(), 3e-3)
    for _ in range(30):
        teacher(ids, labels=ids).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    teacher.save_pretrained("teacher")
    tokenizer.save_pretrained("teacher")
    own = ("teacher.model=teacher", "corpus.held_out=0", "eval.datasets=[]", "tuning.method=full")
    own += (
        "train_solver.batches=60",
        "train_solver.prompts=12",
        "train_solver.learning_rate=0.003",
    )
    own += ("model.precision=float32", f"compute.device={DEVICE}", "prompts.style=paper")
    own += ("solver.max_tokens=16", "challenger.passage_tokens=16")
    cli("init", "w", "--recipe", "remit", "--data", "docs", *flags, *sets(*own))
    shares = []
    for clip in (0.2, 0.0):
        change(f"reward.clip={clip}")
        run_here()
        trained = AutoModelForCausalLM.from_pretrained("rounds/1/solver")
        chances = trained(ids[:, :-1]).logits[0, -1].softmax(-1)[[favoured, other]].tolist()
        assert sum(chances) > 0.9
        shares.append(chances[0] / sum(chances))
    assert shares[0] > 0.55 > shares[1] > 0.45


def test_a_forecast_follows_the_kind_of_update_in_each_round():
    sft = {"practice": {"sft_rounds": 1}, "train_solver_sft": {"steps": 50, "examples": 2}}
    recipe = recipe_of("distil", label=None, round=0, rounds=2, **sft)
    assert [stages_of(recipe, round)[0].samples(recipe) for round in (1, 2)] == [100, 8]
    free, timed = (estimate_seconds(recipe, {"solver": 0}, {"solver": one}) for one in (0, 1))
    assert timed - free == 50 + 1
