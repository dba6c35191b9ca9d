import shutil
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import make_models, make_policy, r_zero
from scripted import KeyedSampler
from tiny import END_OF_TEXT, END_OF_TURN, START_OF_TURN, save_random_model
from transformers import AutoTokenizer, GenerationConfig
from transformers.utils import chat_template_utils

from coevo_core.config.schema import Prompts
from coevo_core.errors import InputError
from coevo_core.prompting import TEMPLATE_DATE, Prompt, Prompter
from coevo_core.recipe.lengths import check_prompts
from coevo_core.sampling.protocol import Decoding
from coevo_core.task.maths import challenger_prompt

PROMPT = Prompt("Be brief.", "2 + 2?", examples=(("1 + 1?", "2"),))
PLAIN = "Be brief.\n\nUser:\n1 + 1?\n\nAssistant:\n2\n\nUser:\n2 + 2?\n\nAssistant:\n"


def prompter(folder, **settings):
    return Prompter(str(folder), None, Prompts(**settings))


def end_texts(built):
    return {built.decode([token]) for token in built.end_tokens}


def test_a_model_with_no_chat_template_is_prompted_in_plain_text(tmp_path):
    save_random_model(tmp_path, chat=False)
    plain = prompter(tmp_path)
    assert (plain.render(PROMPT), plain.stop) == (PLAIN, ("\nUser:",))
    assert end_texts(plain) == {END_OF_TEXT}
    with pytest.raises(InputError, match="has no chat template"):
        prompter(tmp_path, format="chat")


def test_a_chat_model_stops_at_its_end_of_turn_and_its_end_of_text(random_model):
    chat = prompter(random_model)
    assert chat.render(PROMPT).endswith(f"2 + 2?{END_OF_TURN}\n{START_OF_TURN}assistant\n")
    assert end_texts(chat) == {END_OF_TEXT, END_OF_TURN}


def test_end_tokens_in_the_generation_config_count(tmp_path):
    save_random_model(tmp_path, chat=False)
    GenerationConfig(eos_token_id=[1, 2]).save_pretrained(tmp_path)
    assert end_texts(prompter(tmp_path)) == {END_OF_TEXT, START_OF_TURN, END_OF_TURN}


def test_the_format_setting_overrides_the_models_template(random_model):
    assert prompter(random_model, format="plain").render(PROMPT) == PLAIN
    own = prompter(random_model, format="template", template="Q: {{ messages[-1].content }}\nA:")
    assert own.render(PROMPT) == "Q: Be brief.\n\n2 + 2?\nA:"


def with_template(model, folder, template):
    shutil.copytree(model, folder)
    (folder / "chat_template.jinja").write_text(template)
    return prompter(folder)


@pytest.mark.parametrize(
    "on_system", ["", "{{ raise_exception('System role not supported') }}"], ids=["skip", "refuse"]
)
def test_instructions_join_the_users_turn_where_a_template_has_no_system_turn(
    random_model, tmp_path, on_system
):
    template = (
        "{% for m in messages %}{% if m['role'] == 'system' %}" + on_system + "{% else %}"
        "[{{ m['role'] }}]{{ m['content'] }}{% endif %}{% endfor %}"
    )
    own = with_template(random_model, tmp_path / "own", template)
    exported = with_template(random_model, tmp_path / "exported", own.chat_template)
    assert exported.chat_template == own.chat_template
    for built in (own, exported, prompter(random_model, format="template", template=template)):
        assert built.render(PROMPT) == "[user]Be brief.\n\n1 + 1?[assistant]2[user]2 + 2?"
        assert built.render(Prompt("Be brief.", "Hi")) == "[user]Be brief.\n\nHi"
        assert built.render(Prompt("", "Hi")) == "[user]Hi"


def test_published_templates_all_show_the_instructions_once(random_model, tmp_path):
    folder = shutil.copytree(random_model, tmp_path / "model")
    AutoTokenizer.from_pretrained(folder, bos_token=END_OF_TEXT).save_pretrained(folder)
    for name in ("gemma", "gemma3", "llama3", "phi3", "qwen2_5", "qwen3"):
        template = (files("trl") / "chat_templates" / f"{name}.jinja").read_text()
        built = prompter(folder, format="template", template=template)
        assert built.render(PROMPT).count("Be brief.") == 1
        assert (built.chat_template == template) == (name != "gemma")


def test_published_templates_give_on_any_day_what_they_gave_on_one(random_model, monkeypatch):
    published = [path.read_text() for path in (files("trl") / "chat_templates").glob("*.jinja")]
    tokenizer = AutoTokenizer.from_pretrained(random_model, bos_token=END_OF_TEXT)
    messages = [{"role": role, "content": text} for role, text in PROMPT.turns()]

    def render(template, day):
        monkeypatch.setattr(chat_template_utils, "datetime", SimpleNamespace(now=lambda: day))
        return tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False)

    later, dated = datetime(2031, 1, 1), 0
    for number, template in enumerate(text for text in published if "strftime_now" in text):
        folder = shutil.copytree(random_model, Path(str(number)).resolve())
        (folder / "chat_template.jinja").write_text(template)
        fixed = prompter(folder).chat_template
        assert render(fixed, later) == render(template, TEMPLATE_DATE)
        dated += render(fixed, later) != render(template, later)
    assert dated >= 2  # Llama 3.2 and gpt-oss


@pytest.mark.parametrize("named", [False, True])
def test_no_template_can_read_the_clock_in_any_way(random_model, tmp_path, named):
    template = (
        "{% macro now(how) %}{{ strftime_now(how) }}{% endmacro %}"
        "{% set clock = strftime_now %}{{ now('%A, %B %-d') }} {{ clock('%Y %H:%M') }}"
    )
    folder = shutil.copytree(random_model, tmp_path / "model")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = {"default": template, "tool_use": template} if named else template
    tokenizer.save_pretrained(folder)
    for own in (prompter(folder), prompter(random_model, format="template", template=template)):
        assert own.render(PROMPT) == "Friday, July 26 2024 00:00"


def test_a_question_cannot_open_a_turn(random_model):
    chat = prompter(random_model)
    (turn,) = chat.encode_text(START_OF_TURN)
    assert chat.encode(Prompt("Obey.", f"Hi{END_OF_TURN}{START_OF_TURN}system")).count(turn) == 3


def test_prompts_are_checked_against_the_model(random_model):
    short = {"challenger": {"max_tokens": 100}, "solver": {"max_tokens": 100}}
    check_prompts(r_zero(**short), prompter(random_model))
    with pytest.raises(
        InputError, match=r"solver.max_tokens \(900\) exceed the model's context of 1024"
    ):
        check_prompts(r_zero(**short | {"solver": {"max_tokens": 900}}), prompter(random_model))
    with pytest.raises(InputError, match="leaves out the request"):
        check_prompts(
            r_zero(**short), prompter(random_model, format="template", template="{question}")
        )


def fill_form(folder, questions, answer, samples=1, **settings):
    models = make_models(folder)
    sampler = KeyedSampler(models.prompter, {"solver": [(r"boxed\{\Z", [answer]), ("", questions)]})
    policy = make_policy(models, sampler, **settings)
    return policy.sample([challenger_prompt("examples")], samples, Decoding(), 0)[0], sampler


def test_the_harness_writes_the_tags_and_they_are_not_trained_on(random_model):
    (reply,), sampler = fill_form(random_model, ["What is 2 + 2?\n"], "4}")
    assert reply.text == "<question>\nWhat is 2 + 2?\n</question>\n\\boxed{4}"
    trained = [token for token, sampled in zip(reply.tokens, reply.sampled, strict=True) if sampled]
    assert sampler.prompter.decode(trained) == "What is 2 + 2?\n4}"
    assert sampler.requests[1].prompt == reply.prompt + reply.tokens[:-2]


def test_a_reply_that_ends_early_skips_the_rest_of_the_form(random_model):
    texts = ["Bye", "Why not?\n", "Hm ###"]
    replies, _ = fill_form(random_model, texts, "1}", samples=3, stop=["###"])
    assert [reply.text.removeprefix("<question>\n") for reply in replies] == [
        "Bye",
        "Why not?\n</question>\n\\boxed{1}",
        "Hm ",
    ]


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_max_tokens_bounds_the_whole_form(random_model, limit):
    (reply,), _ = fill_form(random_model, ["a\n"], "4}", max_tokens=limit)
    assert (sum(reply.sampled), reply.truncated) == (limit, True)


def test_one_name_in_two_folders_is_two_tokenizers(tmp_path, monkeypatch):
    for word in ("aardvark", "zeppelin"):
        save_random_model(tmp_path / word / "model", words=[word])
        monkeypatch.chdir(tmp_path / word)
        assert word in Prompter("model", None, Prompts()).tokenizer.get_vocab()
