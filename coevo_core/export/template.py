"""Bakes a prompt into a chat template, which then needs only the question."""

import json
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from coevo_core.conversations import Turn
from coevo_core.prompting import BAKED_END, BAKED_START, Prompt, Prompter

# This Jinja does to `messages` what `Prompt.turns` and `Prompter.render` do to a question. Messages
# that have the prompt already are left as they are.
_ADD_PROMPT = """\
{%- set coevo = namespace(turns=[], system=[], last=-1, text='', whole=false, messages=[]) -%}
{%- for one in messages -%}
  {%- set given = one.content or '' -%}
  {%- set text = given if given is string else given | map(attribute='text') | join -%}
  {%- if loop.first and not loop.last -%}
    {%- if coevo_system -%}
      {%- set coevo.whole = one.role == 'system' and text.endswith(coevo_system) -%}
    {%- elif coevo_examples -%}
      {%- set coevo.whole = text == coevo_examples[0].content -%}
    {%- endif -%}
  {%- endif -%}
  {%- if loop.last and not (coevo_system or coevo_examples) and coevo_around | join -%}
    {%- set coevo.whole = text.startswith(coevo_around[0]) and text.endswith(coevo_around[-1]) -%}
  {%- endif -%}
  {%- if one.role == 'system' -%}
    {%- set coevo.system = coevo.system + [text] -%}
  {%- else -%}
    {%- if one.role == 'user' %}{% set coevo.last = coevo.turns | length %}{% endif -%}
    {%- set coevo.turns = coevo.turns + [dict(one, content=text)] -%}
  {%- endif -%}
{%- endfor -%}
{%- if not coevo.whole -%}
  {%- set coevo.text = (coevo.system + [coevo_system]) | select | join('\\n\\n') -%}
  {%- set coevo_opening = [{'role': 'system', 'content': coevo.text}] if coevo.text else [] -%}
  {%- for one in coevo_opening + coevo_examples + coevo.turns -%}
    {%- set is_question = coevo.last >= 0 and loop.revindex + coevo.last == coevo.turns | length -%}
    {%- set coevo.text = coevo_around | join(one.content) if is_question else one.content -%}
    {%- for token in coevo_special -%}
      {%- set coevo.text = coevo.text | replace(token, token[:1] ~ ' ' ~ token[1:]) -%}
    {%- endfor -%}
    {%- set coevo.messages = coevo.messages + [dict(one, content=coevo.text)] -%}
  {%- endfor -%}
  {%- set messages = coevo.messages -%}
{%- endif -%}
"""
_ADD_LEAD = "{{ coevo_lead if add_generation_prompt and not coevo.whole else '' }}"


@dataclass(frozen=True)
class Frame:
    """Holds the parts of a prompt that are the same for every question.

    The question goes between the texts `around` it, and the reply goes on from `lead`.
    """

    system: str = ""
    examples: tuple[Turn, ...] = ()
    around: tuple[str, ...] = ("", "")
    lead: str = ""

    def turns(self, question: str) -> list[Turn]:
        opening = [("system", self.system)] * bool(self.system)
        return [*opening, *self.examples, ("user", question.join(self.around))]


def frame_of(prompt: Prompt, question: str, prompter: Prompter) -> Frame | None:
    """Takes a prompt apart, or gives None unless only its last turn holds the question."""
    *before, (role, asked) = prompt.turns()
    if role != "user" or question not in asked or any(question in text for _, text in before):
        return None
    system = "".join(text for role, text in before if role == "system")
    frame = Frame(system, tuple(before[bool(system) :]), tuple(asked.split(question)))
    if prompt.toolbox or len(prompt.form) > 1 or prompt.form[0].ends is None:
        return frame
    # The solver read its prompt and its lead as two texts, and one text may be split otherwise.
    text, lead = prompter.render(prompt), prompt.form[0].lead
    apart = prompter.encode_text(text) + prompter.encode_text(lead)
    return replace(frame, lead=lead) if prompter.encode_text(text + lead) == apart else frame


def tokenizer_with(frame: Frame | None, prompter: Prompter) -> Any:
    """Copies the tokenizer, with a chat template that puts the frame around a question."""
    tokenizer, own = deepcopy(prompter.tokenizer), prompter.chat_template
    special = [one.content for one in tokenizer.added_tokens_decoder.values() if one.special]
    if frame is None:
        tokenizer.chat_template = own
    elif isinstance(own, dict):
        tokenizer.chat_template = {use: _baked(frame, special, one) for use, one in own.items()}
    else:
        tokenizer.chat_template = _baked(frame, special, own)
    return tokenizer


def as_messages(turns: list[Turn]) -> list[dict[str, str]]:
    return [{"role": role, "content": text} for role, text in turns]


def _baked(frame: Frame, special: list[str], template: str) -> str:
    values = vars(frame) | {"examples": as_messages([*frame.examples]), "special": special}
    # Jinja reads JSON's texts and lists as literals, so nothing in them is run.
    head = "".join(
        f"{{%- set coevo_{name} = {json.dumps(value, ensure_ascii=False)} -%}}\n"
        for name, value in values.items()
    )
    body = template.removesuffix("\n")  # Jinja drops a last line break, so it must stay the last
    start, end = (BAKED_START + part + BAKED_END for part in (head + _ADD_PROMPT, _ADD_LEAD))
    return start + body + end + template[len(body) :]
