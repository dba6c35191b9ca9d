"""An export's chat template builds, from a bare question, the prompt that the solver read."""

from dataclasses import replace

import pytest
from tiny import CHAT_TEMPLATE, END_OF_TURN, save_random_model

from coevo_core.config.schema import Prompts
from coevo_core.conversations import as_question
from coevo_core.export.template import as_messages, frame_of, tokenizer_with
from coevo_core.prompting import BAKED_END, Blank, Prompt, Prompter

SLOT = "<slot>"
AWKWARD = (
    "{{ 7 * 7 }} {% raise %} {# #} \"'\\n \\ \\é \r\n\t\x1b\u2028 😀 strftime_now "
    f"{END_OF_TURN}{BAKED_END}"
)
TEMPLATES = {
    "plain": None,
    "chat": CHAT_TEMPLATE,
    "dated": "{{ strftime_now('%d %b %Y') }}" + CHAT_TEMPLATE,
    "with_blank_lines": f"\n{CHAT_TEMPLATE}\n\n\n",
    "with_no_system": CHAT_TEMPLATE.replace("in messages", "in messages if m.role != 'system'"),
}
PROMPTS = [
    lambda q: Prompt("Be brief.", q, (("1 + 1", "2"), ("2 + 2", "4"))).instructed("Be kind."),
    lambda q: Prompt(AWKWARD, f"{AWKWARD}{q}{AWKWARD}", ((AWKWARD, AWKWARD),)),
    lambda q: Prompt("Sort it.", f"Text: {q}\nOnce more: {q}", form=(Blank("Label:", ("\n",)),)),
    lambda q: Prompt("", q, (("1 + 1", "2"),)),
    lambda q: Prompt("", f"Q: {q}"),
    lambda q: Prompt("", q),
]


@pytest.fixture(scope="module", params=TEMPLATES)
def prompter(request, tmp_path_factory):
    folder, template = tmp_path_factory.mktemp("base"), TEMPLATES[request.param]
    save_random_model(folder, chat=bool(template))
    if template:
        (folder / "chat_template.jinja").write_text(template)
    return Prompter(str(folder), None, Prompts())


def baked(build, prompter):
    tokenizer = tokenizer_with(frame_of(build(SLOT), SLOT, prompter), prompter)

    def encode(turns):
        chat = tokenizer.apply_chat_template(as_messages(turns), add_generation_prompt=True)
        return chat["input_ids"]

    return encode


@pytest.mark.parametrize("build", PROMPTS)
def test_a_bare_question_gets_the_whole_prompt_and_the_lead(prompter, build):
    encode, lead = baked(build, prompter), prompter.encode_text(build("").form[0].lead)
    for question in ("What is 7 times 12?", "1 + 1", AWKWARD):
        assert encode([("user", question)]) == prompter.encode(build(question)) + lead


@pytest.mark.parametrize("build", [PROMPTS[0], *PROMPTS[2:]])
def test_messages_that_have_the_prompt_already_are_left_alone(prompter, build):
    prompt = build("What is 7 times 12?")
    assert baked(build, prompter)(prompt.turns()) == prompter.encode(prompt)


def test_a_conversation_keeps_its_turns_and_its_own_system_text(prompter):
    turns = [("system", "You are Al."), ("user", "Hi"), ("assistant", "Yes?"), ("user", "3 + 4")]
    encode = baked(PROMPTS[0], prompter)
    for own in (turns, turns[1:]):
        prompt = PROMPTS[0](as_question(own))
        assert encode(own) == encode(prompt.turns()) == prompter.encode(prompt)
    parts = [{"type": "text", "text": "3 + "}, {"type": "text", "text": "4"}]
    assert encode([("user", parts)]) == encode([("user", "3 + 4")])


def test_coevo_reads_an_export_without_its_prompt(prompter, tmp_path):
    save_random_model(tmp_path, chat=False)
    frame = frame_of(PROMPTS[1](SLOT), SLOT, prompter)
    tokenizer_with(frame, prompter).save_pretrained(tmp_path)
    again, other = Prompter(str(tmp_path), None, Prompts()), Prompt("Write a question.", "Now.")
    assert again.chat_template == prompter.chat_template
    assert again.encode(other) == prompter.encode(other)


def test_what_cannot_be_baked_is_left_out(random_model):
    prompter, plain = Prompter(str(random_model), None, Prompts()), Prompt("Be brief.", SLOT)
    assert frame_of(Prompt(f"Answer {SLOT}", SLOT), SLOT, prompter) is None
    assert frame_of(Prompt("Be brief.", SLOT.upper()), SLOT, prompter) is None
    assert not frame_of(replace(plain, form=(Blank("A"), Blank("B"))), SLOT, prompter).lead
    # Here the lead would join the prompt's last word, and make another token of it.
    joining = Prompts(format="template", template=CHAT_TEMPLATE + "ans")
    joined = Prompter(str(random_model), None, joining)
    assert not frame_of(replace(plain, form=(Blank("wer"),)), SLOT, joined).lead
