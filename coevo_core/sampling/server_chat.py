"""Asks a server with OpenAI's chat API for replies, and does without the fields that it refuses."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from coevo_core.errors import InputError
from coevo_core.images.marks import images_in, without_images
from coevo_core.images.store import data_url
from coevo_core.progress import log
from coevo_core.sampling.protocol import Decoding
from coevo_core.sampling.server_account import Account, Usage
from coevo_core.sampling.server_client import (
    CUT,
    WHOLE,
    Connection,
    Lost,
    Rejected,
    ServerClient,
    TooLong,
    warn_of_cuts,
)

Turns = tuple[tuple[str, str], ...]
PATH = "/chat/completions"
TURN_TOKENS, TEMPLATE_TOKENS = 8, 96  # the most that a chat template is expected to add
IMAGE_TOKENS = 4096  # the most that one is expected to cost
# What a server may refuse, in the order in which a request gives it up.
OPTIONAL = ("seed", "top_k", "top_p", "temperature", "max_tokens", "system")
_INSTEAD = {
    "max_tokens": "it gets max_completion_tokens",
    "system": "that text starts the first message",
    "seed": "only the kept replies repeat",
}
WARM, LONG, ENOUGH_TO_VARY = 0.3, 100, 3  # a temperature, characters and samples
_FILTERED = re.compile(r"content_(filter|policy)")


class Message(NamedTuple):
    """Asks for the next turn of a conversation."""

    turns: Turns
    max_tokens: int
    decoding: Decoding
    seed: int


class Answer(NamedTuple):
    """`tokens` are those that the server wrote, and `model` is what it called itself."""

    text: str
    reason: str
    tokens: int
    model: str


class ChatServer:
    """Tells `on_model` each name under which the model answers."""

    def __init__(
        self, url: str, model: str, account: Account, at_once: int, on_model: Callable[[str], None]
    ) -> None:
        self.model, self._at_once, self._on_model = model, at_once, on_model
        self._client, self._refused = ServerClient(url, account), frozenset[str]()

    def answer(
        self, messages: Sequence[Message], on_progress: Callable[[int], None]
    ) -> list[Answer]:
        refused = self._refused
        answers = self._client.each(self._answer, messages, self._at_once, on_progress)
        for field in sorted(self._refused - refused):
            instead = _INSTEAD.get(field, "its own default applies")
            log.info(f"{self.model} is asked without '{field}' after a refusal, so {instead}")
        for name in dict.fromkeys(one.model for one in answers if one.model):
            self._on_model(name)
        warn_of_cuts([one.reason for one in answers])
        if empty := sum(one.reason == "length" and not one.text for one in answers):
            log.warning(
                f"{empty} of {len(answers)} replies of {self.model} ran out of tokens before "
                "their first word. If it thinks first, raise the role's max_tokens."
            )
        _warn_of_repeats(messages, answers)
        return answers

    def _answer(self, server: Connection, message: Message) -> Answer:
        # No token is shorter than a byte.
        read = TEMPLATE_TOKENS + sum(TURN_TOKENS + _bytes(text) for _, text in message.turns)
        read += IMAGE_TOKENS * sum(len(images_in(text)) for _, text in message.turns)
        most = Usage(read, message.max_tokens)
        try:
            request = _body(self.model, message, frozenset())
            return Answer(*server.paid(request, most, lambda: self._ask(server, message, most)))
        except TooLong as error:
            raise InputError(
                f"a prompt of {sum(len(text) for _, text in message.turns):,} characters and a "
                f"reply of up to {message.max_tokens} tokens are too long for {self.model}. "
                f"Lower the role's max_tokens. ({error})"
            ) from None

    def _ask(self, server: Connection, message: Message, most: Usage) -> tuple[Answer, Usage]:
        """Gives up the field that a refusal names, or else the next, until a reply comes."""
        refused, first = self._refused, None
        while True:
            body = _body(self.model, message, refused)
            try:
                sent = server.post(PATH, body)
            except Rejected as error:
                if _FILTERED.search(error.said):
                    return Answer("", "content_filter", 0, ""), Usage(0, 0)
                first = first or error
                has = {*body, message.turns[0][0]} - refused
                left = [field for field in OPTIONAL if field in has]
                if not left:
                    raise first from None
                refused |= {_blamed(left, error.said)}
            else:
                self._refused |= refused
                return _read(sent, most)


def _warn_of_repeats(messages: Sequence[Message], answers: Sequence[Answer]) -> None:
    """Short replies, such as verdicts, are often equal at any temperature."""
    by_prompt = defaultdict[Turns, list[str]](list)
    for message, answer in zip(messages, answers, strict=True):
        if message.decoding.temperature >= WARM and len(answer.text) >= LONG:
            by_prompt[message.turns].append(answer.text)
    repeats = [text == own[0] for own in by_prompt.values() for text in own[1:]]
    if len(repeats) >= ENOUGH_TO_VARY and all(repeats):
        log.warning("no two samples of a prompt differ; the server may ignore the temperature")


def _blamed(fields: Sequence[str], said: str) -> str:
    named = (field for field in fields if re.search(rf"\b{field}\b", said, re.IGNORECASE))
    return next(named, fields[0])


def _body(model: str, message: Message, refused: frozenset[str]) -> dict[str, Any]:
    turns, decoding = [*message.turns], message.decoding
    if "system" in refused and turns[0][0] == "system":
        turns[:2] = [(turns[1][0], f"{turns[0][1]}\n\n{turns[1][1]}")]
    optional = {
        "seed": message.seed,
        "temperature": decoding.temperature,
        "top_p": decoding.top_p if decoding.top_p < 1 else None,
        "top_k": decoding.top_k or None,
    }
    return {
        "model": model,
        "messages": [{"role": role, "content": _content(text)} for role, text in turns],
        "max_completion_tokens" if "max_tokens" in refused else "max_tokens": message.max_tokens,
        **{key: one for key, one in optional.items() if one is not None and key not in refused},
    }


def _content(text: str) -> object:
    images = [{"type": "image_url", "image_url": {"url": data_url(one)}} for one in images_in(text)]
    return [*images, {"type": "text", "text": without_images(text)}] if images else text


def _read(sent: str, most: Usage) -> tuple[Answer, Usage]:
    reply: Any = None
    with suppress(ValueError, RecursionError):
        reply = json.loads(sent)
    match reply:
        case {"choices": [{"message": dict(said)} as choice, *_]}:
            text, reason = _text(said.get("content")), str(choice.get("finish_reason") or "stop")
        case _:
            raise Lost(f"it sent no chat completion, but {sent}")
    if reason not in WHOLE | CUT | {"end_turn"}:
        raise Lost(f"it ended a reply with '{reason}'")
    match reply.get("usage"):
        case {"prompt_tokens": int(read), "completion_tokens": int(written)} as usage if (
            0 < read < 2**31 and 0 <= written < 2**31
        ):
            total = usage.get("total_tokens")  # some servers count the thinking only here
            is_more = isinstance(total, int) and read + written < total < 2**31
            used = Usage(read, total - read if is_more else written)
        case _:
            used = most._replace(estimated=True)
    name = "".join(letter for letter in str(reply.get("model") or "")[:200] if letter.isprintable())
    tokens = min(used.output, _bytes(text)) if used.estimated else used.output
    return Answer(text, reason, tokens, name), used


def _text(content: object) -> str:
    """Some servers send a list of parts, of which the thinking is one."""
    if isinstance(content, list):
        texts = (part.get("text") for part in content if isinstance(part, dict))
        content = "".join(text for text in texts if isinstance(text, str))
    return content.encode(errors="replace").decode() if isinstance(content, str) else ""


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))
