"""Every kind of check reads only what follows a model's thinking."""

import json

import pytest
from helpers import grade, needs_bwrap, r_zero
from hypothesis import given
from hypothesis import strategies as st
from scripted import KeyedSampler

from coevo_core.config.roles import Role
from coevo_core.config.schema import Prompts
from coevo_core.grading.answers import final_answer, last_box
from coevo_core.grading.calls import find_calls, read_calls
from coevo_core.grading.code_blocks import find_program, read_program
from coevo_core.grading.programs import Check, as_label
from coevo_core.grading.questions import parse_question
from coevo_core.grading.short_answers import find_short
from coevo_core.grading.tags import box_format, tag_format
from coevo_core.grading.thinking import after_thinking
from coevo_core.judging.ratings import read_score
from coevo_core.judging.rulings import read_list, read_ruling
from coevo_core.prompting import Blank, Prompt, Prompter
from coevo_core.recipes.documents.turns import read_turns
from coevo_core.records import ANSWER, CALLS, CODE, INSTRUCTIONS, TEXT, HeldOut
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import Decoding
from coevo_core.sampling.reply import Reply
from coevo_core.task.prose import read_prose

CALL, PROGRAM = '<calls>{"name": "f"}</calls>', "```python\ndef f():\n    return 1\n```"
READERS = [
    (last_box, r"\boxed{7}"),
    (final_answer, "The answer is 7."),
    (find_short, "Paris"),
    (read_prose, "<answer>Dear Ann</answer>"),
    (read_calls, CALL),
    (find_calls, '{"name": "f"}'),
    (read_program, PROGRAM),
    (find_program, "def f(): pass"),
    (read_score, "<score>9</score>"),
    (box_format, r"\boxed{7}"),
    (lambda text: tag_format(text, "plan"), "<plan>Add.</plan>"),
    (lambda text: read_ruling(Reply((), text=text)), "<verdict>yes</verdict>"),
    (lambda text: read_list(text, "criteria"), "<criteria>Is kind.</criteria>"),
    (lambda text: read_turns(text, 0).reasoned, "<reasoning>So.</reasoning>"),
    (
        lambda text: not parse_question(text, False, []).problem,
        r"<question>What is twice 4?</question>\boxed{8}",
    ),
]


def only_in_thinking(text):
    return [f"<think>{text}</think>", f"{text}</think>\n", f"<think>{text}"]


@pytest.mark.parametrize(("read", "text"), READERS)
def test_a_reader_passes_over_drafts(read, text):
    assert read(f"<think>{text}</think>{text}") == read(f"{text}</think>{text}") == read(text)
    assert read(text) and not any(map(read, only_in_thinking(text)))


@pytest.mark.parametrize(
    ("kind", "reference", "text"),
    [
        (ANSWER, "7", r"\boxed{7}"),
        (TEXT, "Paris", r"\boxed{Paris}"),
        (CALLS, '[{"f": {}}]', CALL),
        (INSTRUCTIONS, json.dumps([["keywords:existence", {"keywords": ["owl"]}]]), "An owl."),
        pytest.param(CODE, as_label([Check("call", "f()", "1")]), PROGRAM, marks=needs_bwrap),
    ],
)
def test_no_kind_of_question_is_answered_by_thinking(kind, reference, text):
    item = HeldOut(0, "test", "set", "1", "Which?", reference, kind)
    texts = [f"<think>Hm.</think>{text}", *only_in_thinking(text)]
    grades = grade(r_zero(), [(item, Reply((), text=one)) for one in texts])
    assert [one.is_right for one in grades] == [True, False, False, False]


@pytest.mark.parametrize(
    ("form", "written", "answer"),
    [
        (Blank(), r"Maybe \boxed{3}, but", None),
        (Blank(), r"Maybe \boxed{3}.</think>\boxed{4}", "4"),
        (Blank("\\boxed{", ("}",)), "5}", "5"),
    ],
)
def test_a_template_may_open_the_thinking(random_model, form, written, answer):
    template = "{% for m in messages %}{{ m.content }}\n{% endfor %}<think>\n"
    prompter = Prompter(str(random_model), None, Prompts(format="template", template=template))
    sampler = KeyedSampler(prompter, {"solver": [("", [written])]})
    policy = Policy("solver", Role(), "w", sampler, prompter)
    ((reply,),) = policy.sample([Prompt("Solve.", "2 + 2?", form=(form,))], 1, Decoding(), 0)
    assert last_box(reply.text) == answer


@given(st.lists(st.sampled_from(["<think>", "</think>", "a", "\n"])).map("".join))
def test_what_is_left_is_an_ending_with_no_thinking_in_it(text):
    left = after_thinking(text)
    assert text.endswith(left) and "think" not in left
