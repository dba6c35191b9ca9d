"""A large schema: selections, the two roles' rewards, PCGrad, and a whole job on a tiny model."""

import json
import random
from pathlib import Path

import pytest
import torch
from helpers import needs_bwrap, run_here
from recipes import taught
from recipes.playing import policies
from recipes.taught import THINGS, about, thing_in
from shop import make_database

from coevo_core.config.validation import merge
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.recipes.jobs.ace_sql import AceSql, ColumnSets, length_reward
from coevo_core.sql.composing import Draft
from coevo_core.sql.selections import narrowed, read_selection, spelled, used_by
from coevo_core.task.sql import Sql
from coevo_core.training import pcgrad
from flows.cli.jobs import choose

pytestmark = needs_bwrap
OLD = "SELECT name FROM people WHERE age > 50"
WIDE = "".join(
    f"CREATE TABLE shelf{n} ({', '.join(f'measure{n}x{m} INT' for m in range(9))});"
    for n in range(99)
)


def recipe_on(path, round=1, rows=(), **changes):
    values = merge(preset_values("ace_sql", "smoke"), {"sql": {"path": str(path)}})
    return in_memory(configure(merge(values, changes)), round, **dict(rows))


def test_a_right_reply_earns_the_methods_check_value():
    assert [*map(length_reward, (512, 1024, 9999))] == pytest.approx([1, 0.8333, 0.5], abs=1e-4)


def test_a_selection_reads_back_and_keeps_the_keys_that_join_it():
    schema = recipe_on(make_database()).task.database
    used = used_by(
        """SELECT "the ""net"" price", NAME, city = 'age' FROM "order", people""", schema
    )
    assert used == {"order", 'order.the "net" price', "people", "people.name", "people.city"}
    assert read_selection(f"Sure:\n{spelled(used, schema)}\nnope(age)", schema) == used
    assert "buyer = people.id" in narrowed(schema, used).text(False)


def test_a_schema_that_does_not_fit_gets_this_recipe_and_a_shortlist():
    path = make_database(script=WIDE + "CREATE TABLE ferries (port TEXT, built INT);")
    assert Sql.best_recipe({"data": str(path)}) == "ace_sql"
    narrow = choose(None, "sql", "smoke", {"data": str(path)}, ["sql.tables=[ferries, shelf1]"])
    assert narrow.values["recipe"] == "text_to_sql"
    prompt = recipe_on(path).selector_prompt("When was each ferry built?")
    assert "ferries(port, built)" in prompt.system and len(prompt.system) < 1200
    Path("small").mkdir()
    assert Sql.best_recipe({"data": str(make_database("small"))}) == "text_to_sql"


def test_lists_are_paid_by_the_counts_before_the_step_and_queries_by_their_rows(random_model):
    counts = {"people(name, age)": 1.0, "people(name)": 3.0}
    rows = {"column_sets": [ColumnSets("Who is old?", counts)]}
    recipe = recipe_on(make_database(), 2, rows, train_solver_grpo={"batches": 8})
    recipe._drafts = [Draft(OLD, "Who is old?")]
    lists = ["people(name)", "people(age, name)", "people(age, city)", "What?"]
    script = {"selector": [("List the columns", lists)]}
    script["solver"] = [(r"are:\npeople\(name, age\)<", [OLD, "SELECT 1", OLD, "No."])]
    rollouts = play_phase(recipe, "train", policies(recipe, random_model, script))
    paid = [(one.role, one.reward.value, one.reward.weight) for one in rollouts]
    assert paid[:4] == [("selector", value, 1) for value in (1, 0, 0, 0)]
    assert paid[4:] == [("solver", value, 0.5) for value in (1, 0, 1, 0)]
    assert recipe.tables.column_sets[-1].counts == {"people(name)": 1.5, "people(name, age)": 2.5}


@pytest.mark.parametrize(("other", "total"), [((-1, 1), (0.5, 1.5)), ((1, 1), (2, 1))])
def test_pcgrad_removes_only_what_conflicts(other, total):
    weights = torch.zeros(2, requires_grad=True)
    pcgrad.set_sum([{weights: torch.tensor(one).float()} for one in ((1, 0), other)])
    assert weights.grad.tolist() == pytest.approx(total)


@pytest.mark.slow
def test_both_roles_learn_and_then_reinforce_together(cli, select, tmp_path, monkeypatch):
    def drafts(task, count, rng):
        asked = (about(thing, rng) for thing in rng.choices(THINGS, k=count))
        return [Draft(f"SELECT n FROM {thing_in(text)}", text) for text in asked]

    sums, real = [], pcgrad.set_sum
    monkeypatch.setattr(pcgrad, "set_sum", lambda own: sums.append(len(own)) or real(own))
    monkeypatch.setattr(Sql, "drafts", drafts)
    monkeypatch.setattr(AceSql, "is_held_out", lambda *_: False)
    tables = (
        f"CREATE TABLE {t} (n INT); INSERT INTO {t} VALUES ({n});" for n, t in enumerate(THINGS)
    )
    path, tests = make_database(script="".join(tables)), drafts(None, 24, random.Random(1))
    rows = ({"question": f"Say {one.question[4:]}", "query": one.query} for one in tests)
    Path("test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    recipe = recipe_on(path, prompts={"style": "paper"})
    texts = [recipe.selector_prompt("").system, recipe.solver_prompt("").system, "SELECT n FROM"]
    own = ("rounds=2", "practice.questions=160", "solver.max_tokens=10", "selector.max_tokens=10")
    own += ("train_solver.steps=200", "train_solver_grpo.temperature=1.5")
    flags = taught.tiny_flags(tmp_path / "model", texts, *own)
    cli("init", "w", "--recipe", "ace_sql", "--data", path, "--eval", "test.jsonl", *flags)
    run_here()
    base, *_, trained = taught.headlines(select)
    assert base == 0 and trained > 0.85
    roles = select("select role, avg(reward) reward from rollouts where round = 2 group by role")
    assert len(roles) == 2 and all(row["reward"] > 0.3 for row in roles)
    assert sums == [2] and select("from column_sets where round = 2")
    cli("report")
    assert taught.control_score(select) < 0.6
