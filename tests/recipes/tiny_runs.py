"""Each recipe's settings and files for a run on a tiny model, and what its tables must show."""

import json
from collections import Counter
from pathlib import Path

import pytest
from helpers import DEVICE, SELF_CONTAINED, needs_bwrap
from tiny_coder import PROBLEMS
from tiny_reader import DOCUMENTS, PROMPTS

from coevo_core.config.training import Imitation
from coevo_core.config.validation import leaves
from coevo_core.evaluation.eval_sets import EvalSet
from coevo_core.recipe.phases import role_of
from coevo_core.recipe.traits import has_corpus, updated_roles
from coevo_core.recipes.catalog import RECIPES
from coevo_core.sampling.transformers_sampler import TransformersSampler

CURES = ("anchors.enabled=true", "memory.enabled=true", "coverage.enabled=true")
CODE = ("given.source=code.jsonl", "eval.datasets=code_problems")
# These run with the model that knows their layouts.
CODING = {
    "agent0": (),
    "absolute_zero": ("filter.first=2",),
    "tool_r0": ("generate.questions=32",),
    "cure": CODE,
    "code_a1": (*CODE, "reward.tests=1"),
    "sage on code": CODE,
    "reveal": CODE,
    "cleaner": ("erase.share=0.5",),
}
SANDBOXED = (*CODING, "smart", "steporlm")
CRITICS = ("spc", "spark", "sci_coe", "adversarial_reasoner", "tp_grpo", "steporlm")
DOCS_HERE = ("corpus.path=docs",)
READING = {
    "spice": DOCS_HERE,
    "dr_zero": (*DOCS_HERE, "solver.max_tokens=48", "retrieval.method=dense"),
    "infuser": (*DOCS_HERE, "given.source=targets.csv"),
    "darc": DOCS_HERE,
    "scope": DOCS_HERE,
    "seif": ("given.source=prompts.csv", "reward.hard=1.0"),
}
TINY = {
    "model.precision": "float32",
    "compute.device": DEVICE,
    "compute.gradient_checkpointing": "false",
    "eval.limit": 2,
    "given.source": "sums.csv",
    "anchors.most_shown": 2,
    "judge.max_tokens": 12,
    "coverage.topics": 3,
    "reward.variants": 6,
    "train_challenger.batches": 2,
    "train_solver.batches": 2,
    "train_solver.learning_rate": 0.001,
    "vote.temperature": 1.0,
}
AHEAD = ("r_zero", "agent0", "tool_r0", "ttcs", "dr_zero", "infuser", "scope", "darc", "seif")
AHEAD += ("socratic_zero",)
CARD = {"generate": "questions", "solve": "attempts", "verify": "votes", "filter": "curriculum"}


def cases(is_slow=lambda name: False):
    return [
        pytest.param(
            name, marks=[pytest.mark.slow] * is_slow(name) + [needs_bwrap] * (name in SANDBOXED)
        )
        for name in dict.fromkeys([*SELF_CONTAINED, *CODING])
    ]


def write_files():
    rows = [f"Sum {a} {b},{1 + a % 2},The answer is 1." for a in range(1, 5) for b in range(1, 5)]
    Path("sums.csv").write_text("\n".join(["question,answer,solution", *rows]))
    Path("code.jsonl").write_text("\n".join(map(json.dumps, PROBLEMS)))
    Path("targets.csv").write_text("question,answer\nHow many more x?,1\nHow many more y?,2")
    Path("prompts.csv").write_text("\n".join(["question", *PROMPTS]))
    Path("docs").mkdir()
    for name, text in DOCUMENTS.items():
        Path("docs", name).write_text(text)


def tiny_settings(request, name):
    """Returns the case's recipe, and the assignments that suit its `smoke` preset to the model."""
    kind = "coding" if name in CODING else "reading" if name in READING else "versatile"
    kind = "critic" if name in CRITICS else kind
    model, recipe = request.getfixturevalue(f"{kind}_model"), name.split()[0]
    models = dict.fromkeys(("model.name", "teacher.model", "embeddings.model"), model)
    keys = {key for key, _, _ in leaves(RECIPES[recipe].schema())}
    tiny = [f"{key}={value}" for key, value in (TINY | models).items() if key in keys]
    return recipe, [*tiny, *CURES * (recipe == "r_zero"), *(CODING | READING).get(name, ())]


def count_training_tokens(monkeypatch):
    """Returns a list that gets the length of each reply that is sampled outside evaluation."""
    drawn, sample, evaluate = [], TransformersSampler.sample, EvalSet.evaluate

    def counted(sampler, role, requests, *others):
        groups = sample(sampler, role, requests, *others)
        drawn.extend(len(one.tokens) for group in groups for one in group)
        return groups

    def uncounted(*arguments):
        before, rows = len(drawn), evaluate(*arguments)
        del drawn[before:]
        return rows

    monkeypatch.setattr(TransformersSampler, "sample", counted)
    monkeypatch.setattr(EvalSet, "evaluate", uncounted)
    return drawn


def check_tables(select, recipe, drawn):
    """`drawn` has the lengths that the sampler counted."""
    name = recipe.settings.recipe
    _check_training(select, recipe)
    assert sum(row["tokens"] for row in select("from health")) == sum(drawn)
    every = "(from questions union all from training_questions)"
    assert not select(f"select question_id from {every} group by all having count(*) > 1")
    assert not select("from questions anti join curriculum using (round, question_id)")
    assert not select("from votes anti join attempts using (round, question_id)")
    answers = select("select count(label) n from pool where joined = 0")
    assert bool(answers[0]["n"]) == ("labels" in recipe.needs)
    (judged,) = select("select count(*) n, count(score) readable from verdicts")
    assert select("select sum(verdicts) n from health")[0]["n"] == judged["n"]
    assert judged["readable"] or not judged["n"]
    assert bool(select("from scores where split = 'no_tools'")) == bool(recipe.tools())
    assert bool(select("from attempts where tool_calls > 0")) == (name in ("agent0", "dr_zero"))
    if has_corpus(recipe):
        trained = "(from passages where not held_out)"
        for table in (every, "rollouts"):
            assert not select(f"from {table} anti join {trained} using (passage_id)")
    if name in AHEAD:
        for table in CARD.values():
            rounds = select(f"select distinct round from {table}")
            assert len(rounds) == recipe.settings.rounds, table
    _check_votes(select, name)


def _check_training(select, recipe):
    roles = select("select distinct role from rollouts where advantage != 0")
    idle = {"judge"} if recipe.settings.recipe == "tool_r0" else set()
    if (recipe.settings.recipe, recipe.settings.rounds) == ("sci_coe", 1):
        idle = {"writer"}  # the tiny judge fails every solution, so no check tells them apart
    assert {row["role"] for row in roles} == learners(recipe) - idle
    level = select("select role from rollouts group by role having min(reward) = max(reward)")
    owners = {role_of(recipe.roles[role]) or role for role in {r["role"] for r in level} - idle}
    assert all(type(recipe.training(role)) is Imitation for role in owners)
    moved = select("select role from steps group by role having max(grad_norm) > 1e-3")
    assert {row["role"] for row in moved} == set(updated_roles(recipe))
    assert not select("from steps where sampler_gap > 1e-3")


def learners(recipe):
    """Lists the roles whose replies train some weights."""
    updated = updated_roles(recipe)
    return {name for name, role in recipe.roles.items() if (role_of(role) or name) in updated}


def _check_votes(select, name):
    """Every vote behind a reward is kept, with its attempts."""
    assert not select("from training_votes anti join training_attempts using (round, question_id)")
    if name in AHEAD and name != "socratic_zero":  # whose challenger only imitates
        own = "(from rollouts where role = 'challenger')"
        assert not select(f"from {own} anti join training_questions using (round, question_id)")
        paid = f"(from {own} where problem is null)"
        assert select(f"from {paid}")
        assert not select(f"from {paid} anti join training_votes using (round, question_id)")
    if name in ("r_zero", "agent0", "ttcs"):
        both = f"{paid} r join training_votes v using (round, question_id)"
        assert not select(
            f"from {both} where parts['agreement'] != agreement or r.label != v.label"
        )
    if name == "ttrl":
        groups = select("select distinct on (round, step, group_id) * from rollouts")
        assert _labels(select("from votes")) == _labels(groups)


def _labels(rows):
    return Counter((row["round"], row["question_id"], row["label"]) for row in rows)
