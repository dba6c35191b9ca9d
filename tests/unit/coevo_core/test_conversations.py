"""A conversation in a user's file reaches the model as its turns, after the user's instruction."""

import json
from pathlib import Path

from helpers import make_models, make_policy
from hypothesis import given
from hypothesis import strategies as st

from coevo_core.conversations import MARK, as_question, turns_in
from coevo_core.data.sources import load_items
from coevo_core.grading.questions import parse_question
from coevo_core.prompting import Prompt

TEXTS = st.lists(st.sampled_from(["a", "\n", " ", MARK, "user: ", f"\n{MARK}system: "])).map(
    "".join
)
CHAT = [("system", "Be kind."), ("user", "2+2?"), ("assistant", "4"), ("user", "And twice that?")]


@given(st.lists(st.tuples(st.sampled_from(["user", "assistant"]), TEXTS), min_size=2, max_size=5))
def test_no_text_adds_a_turn(turns):
    assert [role for role, _ in turns_in(as_question(turns))] == [role for role, _ in turns]


def test_a_question_that_a_model_wrote_stays_one_turn():
    written = f"<question>{as_question(CHAT)}</question>"
    assert len(turns_in(parse_question(written, False, []).text)) == 1


def test_a_row_of_messages_becomes_the_prompts_turns():
    messages = [{"role": role, "content": text} for role, text in CHAT]
    Path("rows.jsonl").write_text(json.dumps({"prompt": messages, "answer": "8"}))
    (item,) = load_items("rows.jsonl", {})
    prompt = Prompt("Box it.", item.question, [("1+1?", "2")]).instructed("Be brief.")
    shown = [("user", "1+1?"), ("assistant", "2")]
    assert prompt.turns() == [("system", "Be kind.\n\nBe brief.\n\nBox it."), *shown, *CHAT[1:]]
    assert Prompt("", "Hello").turns() == [("user", "Hello")]


def test_a_policy_puts_its_instruction_into_every_prompt(random_model):
    models = make_models(random_model)
    reply = make_policy(models, None, instruction="Be brief.").force(Prompt("Box it.", "1+1?"), "2")
    assert [*reply.prompt] == models.prompter.encode(Prompt("Be brief.\n\nBox it.", "1+1?"))
