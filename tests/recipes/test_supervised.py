"""GRPO, SFT and DPO learn from the usual layouts of rows, which any recipe can also mix in."""

import json
from pathlib import Path

import pytest
from recipes.playing import policies

from coevo_core.config.validation import merge
from coevo_core.data.given import load_given
from coevo_core.errors import InputError
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipe.run import Run
from coevo_core.recipe.supervised import labelled_rollouts
from coevo_core.recipe.traits import given_needs
from coevo_core.recipes.catalog import configure, preset_values

ASK = {"role": "user", "content": "Hello?"}
GOOD, BAD = ({"role": "assistant", "content": text} for text in ("Good day.\nWelcome.", "Go."))
SUM = {"question": "What is 1 + 1?", "answer": "Add them. #### 2"}
RIGHT, WRONG = "\\boxed{2}", "\\boxed{3}"


def with_row(name, task, row, model, replies=(), **changes):
    Path("rows.jsonl").write_text(json.dumps(row))
    own = {"steps": 1, "examples": 1} if name in ("sft", "dpo") else {"prompts": 1, "samples": 2}
    own = {"task": task, "given": {"source": "rows.jsonl"}, "train_solver": own}
    recipe = configure(merge(preset_values(name, "smoke"), own | changes))
    rows = load_given(recipe.settings.given, given_needs(recipe)._replace(answers=True), [])
    recipe = in_memory(recipe, pool=rows, labelled=rows)
    return recipe, policies(recipe, model, {"solver": [("", [*replies])]})


def lessons(*arguments):
    recipe, roles = with_row(*arguments)
    played = play_phase(recipe, "train", roles)
    asked = roles["solver"].prompter.encode(recipe.solver_prompt(recipe.tables.pool[0].text))
    assert all([*one.reply.prompt] == asked for one in played)
    assert recipe.tables.pool[0].text in (ASK["content"], SUM["question"])
    return [(one.reply.text, round(one.advantage, 2)) for one in played]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [ASK, GOOD]},
        {"prompt": [ASK], "completion": [GOOD]},
        {"prompt": ASK["content"], "completion": GOOD["content"]},
        {"question": ASK["content"], "answer": GOOD["content"]},
        {"instruction": ASK["content"], "input": "", "output": GOOD["content"]},
    ],
)
def test_sft_imitates_the_whole_reply_in_each_layout(random_model, row):
    assert lessons("sft", "chat", row, random_model) == [(GOOD["content"], 1)]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": [ASK], "chosen": [GOOD], "rejected": [BAD]},
        {"prompt": ASK["content"], "chosen": GOOD["content"], "rejected": BAD["content"]},
        {"chosen": [ASK, GOOD], "rejected": [ASK, BAD]},
        {"prompt": ASK["content"], "chosen": [ASK, GOOD], "rejected": [ASK, BAD]},
    ],
)
def test_dpo_prefers_the_chosen_reply_in_each_layout(random_model, row):
    assert lessons("dpo", "chat", row, random_model) == [(GOOD["content"], 0.71), ("Go.", -0.71)]


def test_answers_serve_all_three_in_the_tasks_own_format(random_model):
    worked = "Add them. The answer is \\boxed{2}."
    assert lessons("sft", "maths", SUM, random_model) == [(worked, 1)]
    assert lessons("dpo", "maths", SUM, random_model, [WRONG]) == [(worked, 0.71), (WRONG, -0.71)]
    assert lessons("dpo", "maths", SUM, random_model, [RIGHT]) == [(worked, 0)]
    found = lessons("grpo", "maths", SUM, random_model, [WRONG, RIGHT])
    assert found == [(WRONG, -0.71), (RIGHT, 0.71)]


def test_a_conversation_with_no_last_reply_is_refused(random_model):
    with pytest.raises(InputError, match="line 1: it has no reply to learn"):
        with_row("sft", "chat", {"prompt": [ASK], "completion": ""}, random_model)


def test_mixed_in_rows_follow_their_label_where_the_vote_is_wrong(random_model):
    changes = {"labelled": {"source": "rows.jsonl"}, "vote": {"samples": 2}}
    recipe, roles = with_row("ttrl", "maths", SUM, random_model, [WRONG, WRONG, RIGHT], **changes)
    own = play_phase(recipe, "train", roles)
    mixed = labelled_rollouts(Run(recipe, roles), own, 0)
    found = [(one.group, one.reply.text, one.reward.value) for one in (*own, *mixed)]
    assert found == [(0, WRONG, 1), (0, WRONG, 1), (1, RIGHT, 1), (1, WRONG, 0)]
