import pytest
from hypothesis import given
from hypothesis import strategies as st

from coevo_core.grading.questions import parse_question
from coevo_core.task.maths import EXAMPLES, challenger_prompt


def parse(reply, truncated=False, style="paper"):
    return parse_question(reply, truncated, [text for _, text in challenger_prompt(style).turns()])


def tagged(question):
    return f"<question>{question}</question> \\boxed{{125}}"


def test_the_last_question_and_its_whole_answer_are_read():
    reply = "<question>A first try?</question>\\boxed{1}\n" + tagged(" What is 5 cubed? ")
    assert parse(reply) == ("What is 5 cubed?", "125", None)


@pytest.mark.parametrize(
    "question",
    [
        "A box holds 6 pens. How many are in 3 boxes?",
        "Scores improve by 3. By how much?",
        "三加五等于几",
    ],
)
def test_ordinary_questions_pass(question):
    assert parse(tagged(question)).problem is None


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ("What is 2 + 2? \\boxed{4}", "no_question_tags"),
        ("<question>What is 2 + 2?</question> 4", "no_boxed_answer"),
        ("\\boxed{4} <question>What is 2 + 2?</question>", "no_boxed_answer"),
        (tagged(" \n"), "empty_question"),
        (tagged("Why?"), "too_short"),
        (tagged("What is 2 + 2? \\boxed{4}"), "box_in_question"),
        (tagged("The complete  statement of the problem"), "copied_from_prompt"),
        (tagged("Prove that 7 is prime."), "asks_for_proof"),
        (tagged("证明七是素数"), "asks_for_proof"),
    ],
)
def test_a_bad_reply_gets_its_reason(reply, problem):
    assert parse(reply).problem == problem


def test_running_out_of_tokens_is_its_own_reason():
    assert parse("<question>What is", truncated=True).problem == "truncated"


def test_a_worked_example_is_not_a_new_question():
    assert parse(tagged(EXAMPLES[0][1]), style="examples").problem == "copied_from_prompt"


@given(st.lists(st.sampled_from(["<question>", "</question>", "\\boxed{", "}", "7", " a b c "])))
def test_whatever_passes_has_a_text_and_an_answer(pieces):
    text, answer, problem = parse("".join(pieces))
    assert problem or (text and answer and "<question>" not in text)
