"""The recipe's rewards and decisions with scripted replies, and the whole job on a tiny model."""

import json
import os
import random
from collections import Counter
from pathlib import Path

import pytest
from helpers import DEVICE, needs_bwrap, run_here, sets
from recipes.playing import policies
from shop import SECRET, make_database, recipe_on
from tiny import END_OF_TURN, save_taught_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipes.jobs.text_to_sql import challenger_reward
from coevo_core.sql.composing import Draft

pytestmark = needs_bwrap
OLD, COUNT = "SELECT name FROM people WHERE age > 50", "SELECT count(*) FROM people"
WRONG, BROKEN = "SELECT 7", "SELECT nope"
# Each has what the challenger makes of it, and the solver's attempts at that.
CASES = {
    "a": ("Who is over 50 then?", [f"{OLD} AND 1;", WRONG, BROKEN, "No."]),
    "b": ("Who is just 50 then?", [WRONG, "SELECT 3 + 4", WRONG, OLD]),
    "c": ("What about 50 then?", [BROKEN]),
    "d": ("Who is old then?", [OLD]),
    "e": ("Who has passed 50 then?", [OLD]),
}


@pytest.fixture
def play(random_model, tmp_path):
    path = make_database()

    def play(names, script, drafts, round=1, **changes):
        small = {"vote": {"samples": 4}, "generate": {"reworded": 1.0}}
        recipe = recipe_on(path, **small | changes)
        recipe = in_memory(recipe, round, held_out_answers=["select COUNT(id) from people"])
        recipe.drafts = lambda run, count: drafts
        roles = policies(recipe, random_model, script)
        return [play_phase(recipe, name, roles) for name in names]

    return play


def scripted_round(play, **changes):
    drafts = [Draft(OLD, f"Show those above 50, case {case}.", ("50",)) for case in CASES]
    script = {
        "challenger": [(f"case {case}", [text]) for case, (text, _) in CASES.items()],
        "solver": [*CASES.values(), ("case a", [OLD, WRONG]), ("case", [OLD])],
    }
    phases = ["generate", "solve", "verify", "filter", "train_solver"]
    return play(phases, script, [*drafts, Draft(COUNT, "How many people are there?")], **changes)


def test_the_challengers_reward_has_the_methods_check_value():
    assert challenger_reward(0.375, 0.125) == pytest.approx(0.625, abs=1e-4)
    assert challenger_reward(1.0, 0.125) == 0


def test_the_challenger_earns_most_for_a_sound_wording_that_splits_the_solver(play):
    script = {"challenger": [("", [CASES[case][0] for case in "acde"])], "solver": CASES.values()}
    script["solver"] = [*script["solver"]]
    (rollouts,) = play(["train_challenger"], script, [Draft(OLD, "Show those above 50.", ("50",))])
    assert [one.reward.value for one in rollouts] == [0.25, 0, 0, 0]
    assert rollouts[2].reward.problem == "lacks_a_value"


def test_a_rewording_trains_only_if_it_leads_back_to_the_rows(play):
    questions, attempts, _, decisions, rollouts = scripted_round(play)
    reasons = {one.text: one.reason for one in decisions}
    assert [reasons[text] for text, _ in CASES.values()] == [
        *("kept", "other_rows", "never_solved", "lacks_a_value", "kept")
    ]
    assert reasons["How many people are there?"] == "held_out"
    assert sum(one.kept for one in decisions) == 7 and len(attempts) == 16
    assert questions[1].parent == questions[0].question_id
    assert {(one.reply.text, one.advantage) for one in rollouts} == {(f"{OLD};", 1)}


@pytest.mark.parametrize(("round", "templates"), [(1, 5), (2, 2)])
def test_only_a_round_of_sft_gets_the_extra_questions_and_none_of_them_is_reworded(
    random_model, round, templates
):
    own = {"generate": {"questions": 2, "reworded": 1.0}}
    own["practice"] = {"sft_rounds": 1, "sft_questions": 3}
    recipe = in_memory(recipe_on(make_database(), **own), round)
    script = {"challenger": [("", ["Who is over 50 then?"])], "solver": []}
    roles = policies(recipe, random_model, script)
    sources = [one.source for one in play_phase(recipe, "generate", roles)]
    assert Counter(sources) == {"template": templates, "challenger": 2}


def test_later_rounds_reinforce_where_the_solver_is_sometimes_right(play):
    *_, decisions, rollouts = scripted_round(play, round=2, practice={"sft_rounds": 1})
    assert [one.text for one in decisions if one.kept] == [
        *("Show those above 50, case a.", CASES["a"][0])
    ]
    assert all((one.advantage > 0) == (OLD in one.reply.text) for one in rollouts)
    assert len(rollouts) == 16 and all(one.reply.logprobs for one in rollouts)


@pytest.mark.slow
def test_init_a_run_and_an_export_do_the_job(cli, select, tmp_path):
    Path("data").mkdir()
    path = make_database("data")
    before, recipe = path.read_bytes(), recipe_on(path, sql={"exclude": ["email"]})
    rows = {
        "How many people live here?": COUNT,
        "What is our head count?": COUNT,
        "Why did things come back?": "SELECT reason FROM returns",
    }
    lines = (json.dumps({"question": key, "query": value}) for key, value in rows.items())
    Path("test.jsonl").write_text("\n".join(lines))
    drafts, rng = recipe.task.drafts(12, random.Random(0)), random.Random(0)

    def lessons():
        text = rng.choice(drafts).question
        yield recipe.solver_prompt(text), [f"SELECT {rng.randint(1, 3)};{END_OF_TURN}"]

    save_taught_model(tmp_path / "model", lessons, 60)
    tiny = ("model.precision=float32", f"compute.device={DEVICE}", "solver.max_tokens=24")
    two_rounds = ("rounds=2", "practice.sft_rounds=1", "generate.questions=60")
    arguments = ("--task", "sql", "--data", path, "--eval", "test.jsonl", "--preset", "smoke")
    own = sets(*tiny, "sql.exclude=[email]", "challenger.max_tokens=8", *two_rounds)
    said = cli("init", "w", *arguments, "--model", tmp_path / "model", *own).stderr
    assert said.count("-> SELECT") == 6 and "1 of 3 queries return no rows" in said
    run_here()
    moved = "select round from steps where role = 'solver' and grad_norm > 0 group by round"
    assert len(select(moved)) == 2
    assert select("from rollouts where role = 'solver' and round = 2 and advantage < 0")
    assert select("from curriculum where kept") and not select(
        f"from curriculum where kept and label = '{COUNT}'"
    )
    scores = select("select metric, items from scores where round = 1 and grading = 'lenient'")
    items = {row["metric"]: row["items"] for row in scores}
    assert [items[name] for name in ("accuracy", "runs", "with_rows", "no_rows")] == [3, 3, 2, 1]
    assert select("select count(distinct document) n from marks")[0]["n"] == 2
    for table in ("questions", "attempts", "rollouts", "evals", "training_questions"):
        assert SECRET not in str(select(f"from {table}")).lower()
    cli("report")
    assert "same rows as the expected query" in Path("report.html").read_text()

    cli("export", "../out")
    os.chdir(tmp_path)
    assert path.read_bytes() == before and [*Path("data").iterdir()] == [path]
    tokenizer, model = (
        AutoTokenizer.from_pretrained("out"),
        AutoModelForCausalLM.from_pretrained("out"),
    )
    os.chdir("w")
    for row in select("from evals where greedy and round = 2"):
        messages = [{"role": "user", "content": row["question"]}]
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        reply = model.generate(**prompt, max_new_tokens=24)[0, prompt["input_ids"].size(1) :]
        assert tokenizer.decode(reply, skip_special_tokens=True) == row["text"]
