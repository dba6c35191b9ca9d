"""Each role of a recipe earns more after it trains, and not if its rewards are shuffled."""

from functools import cache
from pathlib import Path

import pytest
from helpers import main, needs_bwrap, run_here, sets
from recipes import tiny_runs, toys
from recipes.families import WITHOUT_WEIGHTS
from recipes.learning import watch_updates

from coevo_core.config.validation import leaves
from coevo_core.recipe import phases
from coevo_core.recipes.catalog import RECIPES
from coevo_core.training.rollouts import advantages
from flows.pipeline import Pipeline
from flows.workspace import Params

SANDBOXED = ("text_to_sql", "smart", "steporlm", "skill_grpo")
UPDATE = {"prompts": 16, "prompts_per_update": "null", "batches": 1, "steps": 8, "examples": 12}
IDLE = {"tool_r0": "judge", "evolver": "writer"}  # each shares the weights, and earns nothing
TRAINED = ("challenger", "solver", "critic", "judge")
SIZES = {
    "rounds": 1,
    "generate.questions": 160,
    "given.limit": "null",
    "draw.texts": 240,
    "compute.train_batch": 64,
    "compute.sample_batch": 256,
    **{f"train_{r}.{key}": size for r in TRAINED for key, size in UPDATE.items()},
}


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    @cache
    def model_of(kind):
        toys.MODELS[kind](folder := tmp_path_factory.mktemp(kind))
        return folder

    return model_of


def start(name, model):
    tiny_runs.write_files()
    toys.write_sums()
    toys.write_targets()
    models = dict.fromkeys(("model.name", "embeddings.model", "teacher.model"), model)
    keys = {key for key, _, _ in leaves(RECIPES[name].schema())}
    job = toys.TOYS[name].job()
    if "teacher.model=teacher" in toys.TOYS[name].settings:
        toys.save_sums_teacher(Path("teacher"), model)
    keys -= {"given.source"} if job else set()
    usual = (f"{k}={value}" for k, value in (tiny_runs.TINY | models | SIZES).items() if k in keys)
    own = (*(tiny_runs.CODING | tiny_runs.READING).get(name, ()), *toys.TOYS[name].settings)
    flags = ("--recipe", name, "--preset", "smoke", *job, *sets(*usual, *own))
    assert main(["init", "w", *flags]) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[needs_bwrap] * (toy.model == "coding" or name in SANDBOXED))
        for name, toy in toys.TOYS.items()
    ],
)
def test_each_role_learns_from_its_rewards(name, model_of, monkeypatch, record_property):
    start(name, model_of(toys.TOYS[name].model))
    outcomes = watch_updates(monkeypatch, toys.TOYS[name])
    run_here()
    record_property("outcomes", said := [*map(str, outcomes)])
    idle = {IDLE.get(name)}
    assert {one.role for one in outcomes} == tiny_runs.learners(
        Pipeline(Params.read()).recipe
    ) - idle
    assert all(one.rises and one.needs_its_rewards for one in outcomes), said


@pytest.mark.slow
def test_an_update_that_goes_the_wrong_way_fails_the_check(model_of, monkeypatch):
    monkeypatch.setattr(phases, "advantages", lambda own: [-one for one in advantages(own)])
    start("grpo", model_of("sums"))
    outcomes = watch_updates(monkeypatch, toys.TOYS["grpo"])
    run_here()
    assert [one.rises for one in outcomes] == [False]


def test_every_recipe_has_a_check():
    """Some have theirs in a file of their own, as a whole job beside its control."""
    whole_jobs = {"self_evolution", "seal", "se_bench", "cohyde", "ace_sql", "remit"}
    assert toys.TOYS.keys() == RECIPES.keys() - whole_jobs - WITHOUT_WEIGHTS
