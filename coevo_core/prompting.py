"""Builds prompts, in one way for sampling, training and evaluation."""

import json
import re
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from jinja2 import TemplateError

from coevo_core.config.schema import Prompts
from coevo_core.conversations import turns_in
from coevo_core.errors import InputError, first_line
from coevo_core.images.layout import expanded, tokens_per_image
from coevo_core.images.marks import FIRST_TOKEN, as_parts, images_in
from coevo_core.models.adapter import MERGE_IT, Adapter
from coevo_core.models.source import BaseModel, per_model, read_config
from coevo_core.tools import Toolbox

PLAIN_TEMPLATE = (
    "{% for message in messages %}"
    "{% if message.role != 'system' %}{{ message.role | capitalize }}:\n{% endif %}"
    "{{ message.content }}\n\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}Assistant:\n{% endif %}"
)
# These mark an export's prompt in its template. No text in it can hold their line breaks.
BAKED_START, BAKED_END = "{{ '' }}{# coevo's prompt\n#}", "{# end of coevo's prompt\n#}{{ '' }}"
_BAKED = re.compile(f"{re.escape(BAKED_START)}.*?{re.escape(BAKED_END)}", re.DOTALL)
PLAIN_NEXT_TURN = "\nUser:"
TEMPLATE_DATE = datetime(2024, 7, 26, tzinfo=UTC)  # what Llama's templates write with no clock
_PROBE = "coevo-probe"
# Jinja that moves a system turn to the start of the first, or the last, of the user's turns.
_JOIN_SYSTEM = (
    "{% if messages | length > 1 and messages[0].role == 'system' %}"
    "{% set system_text = messages[0].content %}"
    "{% set joined_at = JOINED_AT %}"
    "{% set joined_turn = dict(messages[joined_at], content=(system_text ~ '\\n\\n' "
    "if system_text else '') ~ messages[joined_at].content) %}"
    "{% set messages = messages[1:joined_at] + [joined_turn] + messages[joined_at + 1:] %}"
    "{% endif %}"
)
_THINKING = "{% set enable_thinking = enable_thinking | default(CHOICE) %}\n"
_JOINS = [_JOIN_SYSTEM.replace("JOINED_AT", place) for place in ("1", "messages | length - 1")]


@dataclass(frozen=True)
class Blank:
    """Lays out a part of a reply: `lead` is given, and the model writes through one of `ends`.

    A last blank with None there only closes the reply. A `weighed` one also gives the reply the
    odds of its first word.
    """

    lead: str = ""
    ends: tuple[str, ...] | None = ()
    weighed: bool = False


@dataclass(frozen=True)
class Prompt:
    """Holds what a role is asked. `examples` are pairs of a request and its ideal reply.

    A request may be a conversation from the user's file. With a `toolbox`, the reply has no form,
    and pauses at each call.
    """

    system: str
    user: str
    examples: tuple[tuple[str, str], ...] = ()
    form: tuple[Blank, ...] = (Blank(),)
    toolbox: Toolbox | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.system, str) and isinstance(self.user, str)):
            raise InputError("a Prompt is made of texts; pass `question.text` or `reply.text`")
        object.__setattr__(self, "examples", tuple(map(tuple, self.examples)))

    @property
    def outline(self) -> tuple[object, ...]:
        """Returns all that shapes a reply, as plain data to compare or digest."""
        limits = self.toolbox and (self.toolbox.turns, self.toolbox.result_tokens)
        return self.turns(), [*map(astuple, self.form)], limits

    def instructed(self, instruction: str | None) -> "Prompt":
        """Puts the user's own instruction before the system text."""
        return replace(self, system=_paragraphs(instruction, self.system)) if instruction else self

    def followed(self, reply: str, message: str) -> "Prompt":
        """Goes on with the conversation: the model gave that reply, and now reads the message."""
        return replace(self, examples=(*self.examples, (self.user, reply)), user=message)

    def begun(self, text: str, ends: tuple[str, ...] = ()) -> "Prompt":
        """Has the reply go on from that text, through one of `ends`."""
        return replace(self, form=(Blank(text, ends),))

    def turns(self) -> list[tuple[str, str]]:
        """With no system text at all, the model's template adds its own, as it does elsewhere."""
        shown = [
            t for asked, said in self.examples for t in (*turns_in(asked), ("assistant", said))
        ]
        turns = [*shown, *turns_in(self.user)]
        own = (text for role, text in turns if role == "system")
        system = _paragraphs(*own, self.system, self.toolbox.manual if self.toolbox else None)
        return [("system", system)] * bool(system) + [t for t in turns if t[0] != "system"]


def _paragraphs(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))


class Prompter:
    """Turns prompts into one model's tokens, and knows how that model ends a reply."""

    def __init__(
        self, name: str, revision: str | None, settings: Prompts, adapter: Adapter | None = None
    ) -> None:
        config = read_config(name, revision)
        self.context: int | None = config.get("text_config", config).get("max_position_embeddings")
        self.tokenizer = _load_tokenizer(name, revision)
        self.image_tokens = tokens_per_image(config)
        brought = _template_of(adapter, self.tokenizer) if adapter else None
        has_chat = bool(brought or self.tokenizer.chat_template)
        if settings.format == "chat" and not has_chat:
            raise InputError(
                f"prompts.format is chat, but '{name}' has no chat template; use plain or template"
            )
        self._plain = settings.format == "plain" or (settings.format == "auto" and not has_chat)
        chosen = settings.template or brought
        self._template = PLAIN_TEMPLATE if self._plain else _with_fixed_date(chosen)
        added = self.tokenizer.added_tokens_decoder
        self._special = {id_: token.content for id_, token in added.items() if token.special}
        if not self._shows_system_text():
            self._join_system_text()
        if settings.thinking is not None:
            self._set_thinking(settings.thinking, name)
        self.stop = (PLAIN_NEXT_TURN,) if self._plain else ()
        self.end_tokens = frozenset(
            _flatten(
                self.tokenizer.eos_token_id,
                config.get("eos_token_id"),
                _generation_end_tokens(name, revision),
                self._end_of_turn(),
            )
        )

    @classmethod
    def of(cls, base: BaseModel, settings: Prompts) -> "Prompter":
        """Makes the prompter of a pinned model, whose adapter may bring a chat template."""
        return cls(base.name, base.hub_revision, settings, base.starting_adapter())

    @property
    def end_of_reply(self) -> int:
        turn = self._end_of_turn()
        return min(self.end_tokens) if turn is None else turn

    @property
    def chat_template(self) -> str:
        """Returns a template that gives the same tokens with no start token added to it."""
        added = self.tokenizer.encode("", add_special_tokens=self._plain)
        start = "{{ bos_token }}" if self.tokenizer.bos_token_id in added else ""
        return start + self._template if self._template else self.tokenizer.chat_template

    def render(self, prompt: Prompt) -> str:
        return self._apply(prompt.turns(), awaiting_reply=True)

    def encode(self, prompt: Prompt) -> list[int]:
        # A chat template writes its own start token.
        encode = partial(self.tokenizer.encode, add_special_tokens=self._plain)
        if not self.image_tokens:
            return encode(self.render(prompt))
        images = [image for _, turn in prompt.turns() for image in images_in(turn)]
        return expanded(self.render(prompt), images, self.image_tokens, encode)

    def encode_text(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)

    def decode(self, tokens: Iterable[int]) -> str:
        words = [token for token in tokens if token < FIRST_TOKEN]
        return self.tokenizer.decode(words, clean_up_tokenization_spaces=False)

    def clip(self, text: str, most_tokens: int) -> str:
        tokens = self.encode_text(text)
        return text if len(tokens) <= most_tokens else self.decode(tokens[:most_tokens])

    def escape_special(self, text: str) -> str:
        """Breaks up control tokens, so that a question or a tool's result cannot open a turn."""
        for token in self._special.values():
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text

    def _apply(self, turns: list[tuple[str, str]], *, awaiting_reply: bool) -> str:
        content: Any = as_parts if self.image_tokens and not self._plain else str
        messages = [{"role": r, "content": content(self.escape_special(text))} for r, text in turns]
        try:
            return self.tokenizer.apply_chat_template(
                messages,
                chat_template=self._template,
                add_generation_prompt=awaiting_reply,
                tokenize=False,
            )
        except (TemplateError, TypeError, ArithmeticError) as error:
            raise InputError(
                f"the chat template failed: {error}. Set prompts.format or prompts.template."
            ) from None

    def _shows_system_text(self) -> bool:
        prompts = (Prompt(_PROBE, "?"), Prompt(_PROBE, "?", (("?", "!"),)))
        try:
            return all(_PROBE in self.render(prompt) for prompt in prompts)
        except InputError:
            return False

    def _join_system_text(self) -> None:
        """Mends a template that skips or refuses system turns, so that an export has the mend."""
        own = self._template or self.tokenizer.get_chat_template()
        for join in _JOINS:
            self._template = join + own
            if self._shows_system_text():
                return
        self._template = own  # it is broken in another way, which its first use reports

    def _set_thinking(self, thinking: bool, name: str) -> None:
        """Writes the choice into the template as its default, so that an export has it too."""
        own, texts = self._template or self.tokenizer.get_chat_template(), set()
        for choice in (not thinking, thinking):
            self._template = _THINKING.replace("CHOICE", json.dumps(choice)) + own
            texts.add(self.render(Prompt("", "?")))
        if len(texts) == 1:
            raise InputError(
                f"prompts.thinking is set, but the prompt format of '{name}' has no "
                "enable_thinking switch; set it to null"
            )

    def _end_of_turn(self) -> int | None:
        """Returns the control token that the template puts after a reply, if there is one."""
        rendered = self._apply([("user", "?"), ("assistant", _PROBE)], awaiting_reply=False)
        _, found, after = rendered.rpartition(_PROBE)
        first = self.encode_text(after.lstrip())[:1] if found else []
        return first[0] if first and first[0] in self._special else None


def prompt_tokens(prompt: Prompt, prompter: Prompter) -> int:
    """Counts a prompt's tokens, with all that the harness writes into the reply."""
    leads = sum(len(prompter.encode_text(blank.lead)) for blank in prompt.form)
    return len(prompter.encode(prompt)) + leads


@per_model
def _load_tokenizer(name: str, revision: str | None) -> Any:
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
    except (OSError, ValueError) as error:
        cause = first_line(error)
        raise InputError(f"model.name: the tokenizer of '{name}' does not load: {cause}") from None
    if isinstance(own := tokenizer.chat_template, dict):
        tokenizer.chat_template = {use: _with_fixed_date(text) for use, text in own.items()}
    else:
        tokenizer.chat_template = _with_fixed_date(own)
    return tokenizer


def _template_of(adapter: Adapter, tokenizer: Any) -> str | None:
    """Returns the adapter's own chat template. Its tokens must be those of its base."""
    if path := adapter.file("tokenizer.json"):
        try:
            own = type(tokenizer.backend_tokenizer).from_file(str(path)).get_vocab()
        except Exception as error:  # the library raises nothing narrower
            raise InputError(f"model.name: {path} does not load: {first_line(error)}") from None
        if other := sorted(own.items() - tokenizer.get_vocab().items()):
            raise InputError(
                f"model.name: '{adapter.name}' has tokens that its base model lacks, such as "
                f"{other[0][0]!r}. {MERGE_IT}"
            )
    return adapter.chat_template


def _with_fixed_date(template: str | None) -> str | None:
    """Shadows the clock with a macro, which an export then takes along in its template."""
    macro = "{% macro strftime_now(format) %}"
    template = template and _BAKED.sub("", template)  # each role brings its own prompt
    if not template or "strftime_now" not in template or macro in template:
        return template
    codes = sorted(set(re.findall(r"%-?(?!s)[A-Za-z]", template)))  # %s varies with the time zone
    filters = "".join(f' | replace("{c}", {json.dumps(TEMPLATE_DATE.strftime(c))})' for c in codes)
    return macro + "{{ format" + filters + " }}{% endmacro %}\n" + template


def _generation_end_tokens(name: str, revision: str | None) -> int | list[int] | None:
    from transformers import GenerationConfig

    try:
        return GenerationConfig.from_pretrained(name, revision=revision).eos_token_id
    except OSError:
        return None  # the file is optional


def _flatten(*ids: int | list[int] | None) -> list[int]:
    return [
        id_ for one in ids if one is not None for id_ in (one if isinstance(one, list) else [one])
    ]
