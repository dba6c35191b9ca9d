"""`prompts.thinking` sets a chat template's `enable_thinking`."""

from importlib.resources import files
from pathlib import Path

import pytest
from helpers import grade, make_models, make_policy, r_zero
from tiny import CHAT_TEMPLATE, END_OF_TURN, save_random_model, teach

from coevo_core.config.schema import Prompts
from coevo_core.errors import InputError
from coevo_core.prompting import Prompt, Prompter
from coevo_core.records import ANSWER, HeldOut
from coevo_core.sampling.protocol import GREEDY
from coevo_core.sampling.transformers_sampler import TransformersSampler

EMPTY = "<think>\n\n</think>\n\n"
# As in Qwen3, the model opens its own thinking unless the template writes an empty one.
SWITCHED = CHAT_TEMPLATE + (
    "{% if add_generation_prompt and enable_thinking is defined and enable_thinking is false %}"
    f"{EMPTY}{{% endif %}}"
)
ASKED = Prompt("", "Which?")


def prompter(folder, template, thinking):
    return Prompter(
        str(folder), None, Prompts(format="template", template=template, thinking=thinking)
    )


@pytest.mark.parametrize("name", ["qwen3", "qwen3_6"])
@pytest.mark.parametrize("thinking", [None, True, False])
def test_the_choice_is_baked_into_a_published_template(random_model, name, thinking):
    template = (files("trl") / "chat_templates" / f"{name}.jinja").read_text()
    ours = prompter(random_model, template, thinking)

    def rendered(template, **switch):
        options = {"add_generation_prompt": True, "tokenize": False, **switch}
        messages = [{"role": "user", "content": "Which?"}]
        return ours.tokenizer.apply_chat_template(messages, chat_template=template, **options)

    theirs = rendered(template, **{} if thinking is None else {"enable_thinking": thinking})
    assert ours.render(ASKED) == rendered(ours.chat_template) == theirs
    assert theirs.endswith(EMPTY) == (thinking is False)
    turned = prompter(random_model, ours.chat_template, not thinking)
    assert turned.render(ASKED) == rendered(template, enable_thinking=not thinking)


@pytest.mark.parametrize("format", ["chat", "plain"])
def test_a_format_with_no_switch_refuses_the_setting(random_model, format):
    with pytest.raises(InputError, match=r"prompts\.thinking .* no enable_thinking switch"):
        Prompter(str(random_model), None, Prompts(format=format, thinking=False))


def test_only_a_choice_changes_the_digest_of_stored_scores():
    assert Prompts().outline == {"style": "paper", "format": "auto", "template": None}
    assert Prompts(thinking=False).outline["thinking"] is False


@pytest.mark.slow
def test_a_model_thinks_as_it_is_told_and_only_what_follows_is_graded():
    folder, thought = Path("model").resolve(), "<think>\nMaybe \\boxed{3}.\n</think>\n\n"
    model = save_random_model(folder, words=["<think>", "</think>"], initializer_range=0.02)
    (folder / "chat_template.jinja").write_text(SWITCHED)
    starts = {ASKED: thought, Prompt("", "Which? Be quick."): EMPTY}
    lessons = [(prompt, [f"{start}\\boxed{{4}}{END_OF_TURN}"]) for prompt, start in starts.items()]
    taught = Prompter(str(folder), None, Prompts())
    teach(model, taught, lambda: lessons, 90, folder)

    def reply(thinking, max_tokens=40):
        models = make_models(folder, prompts=Prompts(thinking=thinking))
        policy = make_policy(models, TransformersSampler(models), max_tokens=max_tokens)
        return policy.sample([ASKED], 1, GREEDY, 0)[0][0]

    def verdicts(reply):
        items = [HeldOut(0, "test", "set", "1", "Which?", answer, ANSWER) for answer in "34"]
        return [one.is_right for one in grade(r_zero(), [(item, reply) for item in items])]

    on, off = reply(True), reply(False)
    cut = reply(True, max_tokens=len(taught.encode_text(thought.partition("</")[0])))
    assert (on.text, off.text) == (thought + r"\boxed{4}", r"\boxed{4}") and "{3}" in cut.text
    assert [*map(verdicts, (on, off, cut))] == [[False, True], [False, True], [False, False]]
