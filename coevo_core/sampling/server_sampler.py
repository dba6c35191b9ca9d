"""Samples a frozen model from a server with OpenAI's completions API.

Prompts and replies travel as text, and there are no log-probabilities to train on. Stop strings
are found here, because a server would cut them off and not say which one it met.
"""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from coevo_core.errors import InputError
from coevo_core.hashing import derive_seed
from coevo_core.images.marks import FIRST_TOKEN
from coevo_core.progress import log
from coevo_core.prompting import Prompter
from coevo_core.sampling.protocol import (
    GREEDY,
    Completion,
    Decoding,
    Ended,
    OnProgress,
    Request,
    Scoring,
    distinct_scorings,
)
from coevo_core.sampling.server_account import Account, CapReached, Usage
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

PATH = "/completions"
ENOUGH_TO_VARY = 20  # samples
MOST_STOPS = 4  # OpenAI's limit


def has_completions(url: str, model: str, account: Account) -> bool:
    """Asks the server for one token, to see whether it continues a text with that model."""
    body = {"model": model, "prompt": "1", "max_tokens": 1}

    def ask(server: Connection, _: object) -> bool:
        try:
            sent = server.paid(None, Usage(2, 1), lambda: (server.post(PATH, body), Usage(2, 1)))
        except CapReached:
            raise
        except InputError:
            return False
        with suppress(ValueError, LookupError, TypeError):
            return isinstance(json.loads(sent)["choices"][0]["text"], str)
        return False

    return ServerClient(url, account).each(ask, [None], 1)[0]


class ServerSampler:
    """With an `account` it counts tokens by the model's tokenizer, and keeps the replies."""

    def __init__(
        self, url: str, model: str, prompter: Prompter, at_once: int, account: Account | None = None
    ) -> None:
        self._model, self._prompter, self._at_once = model, prompter, at_once
        ends = sorted(prompter.end_tokens, key=lambda end: (end != prompter.end_of_reply, end))
        self._end_texts = tuple(text for end in ends if (text := prompter.decode([end])))
        # vLLM and SGLang stop at ids. llama.cpp matches `stop` only on tokens that it preserves.
        self._extensions = {"stop_token_ids": ends, "preserved_tokens": self._end_texts}
        self._client = ServerClient(url, account)

    def sample(
        self, role: str, requests: Sequence[Request], decoding: Decoding, on_progress: OnProgress
    ) -> list[list[Completion]]:
        wanted = [
            (request, how, number)
            for request in requests
            for number, how in enumerate([GREEDY] * request.greedy + [decoding] * request.samples)
        ]
        done = self._client.each(
            lambda server, one: self._complete(server, *one),
            wanted,
            self._at_once,
            lambda count: on_progress(Ended(count)),
        )
        warn_of_cuts([reason for _, reason in done])
        drawn = (completion for completion, _ in done)
        groups = [[next(drawn) for _ in range(request.completions)] for request in requests]
        by_prompt = defaultdict[tuple[int, ...], list[Completion]](list)
        for request, completions in zip(requests, groups, strict=True):
            by_prompt[request.prompt] += completions
        repeats = [one.tokens == own[0].tokens for own in by_prompt.values() for one in own[1:]]
        if decoding.temperature and len(repeats) >= ENOUGH_TO_VARY and all(repeats):
            log.warning("no two samples of a prompt differ; the server may ignore the temperature")
        return groups

    def score(self, role: str, requests: Sequence[Scoring]) -> list[list[float]]:
        distinct = distinct_scorings(requests, self._prompter.context)
        scored = self._client.each(self._score, distinct, self._at_once)
        found = dict(zip(distinct, scored, strict=True))
        return [[*found[request]] if request.tokens else [] for request in requests]

    def sync(self) -> None:
        raise AssertionError("a served model does not train")

    def sleep(self) -> None:
        """A server's memory is not ours to free."""

    def _score(self, server: Connection, request: Scoring) -> list[float]:
        """Sends ids, since a server could split the text into other tokens."""
        length = len(request.sequence)
        body = {"model": self._model, "prompt": request.sequence, "echo": True, "logprobs": 1}
        body |= {"max_tokens": 1, "temperature": 1}

        def ask() -> tuple[list[float], Usage]:
            sent, found = server.post(PATH, body), []
            with suppress(ValueError, LookupError, TypeError):
                found = json.loads(sent)["choices"][0]["logprobs"]["token_logprobs"][:]
            own = found[len(request.prompt) : length]
            if len(found) - length not in (0, 1) or not all(type(p) in (int, float) for p in own):
                raise Rejected("it gave none")
            return [*map(float, own)], Usage(length, 1)

        try:
            return server.paid(body, Usage(length, 1), ask)
        except Rejected as error:
            raise InputError(
                f"{server.url} cannot score given tokens. That needs a server that takes token ids "
                f"with `echo` and `logprobs`, as vLLM does, or else a local model. ({error})"
            ) from None
        except TooLong as error:
            raise InputError(
                f"a text of {length} tokens is too long for {server.url} to score. "
                f"Serve the model with a longer context. ({error})"
            ) from None

    def _complete(
        self, server: Connection, request: Request, decoding: Decoding, number: int
    ) -> tuple[Completion, str]:
        """Returns the completion, and the server's reason for ending it."""
        read = len(request.prompt)
        if request.max_tokens < 1:  # llama.cpp would take -1 for no limit
            raise InputError(f"a prompt of {read} tokens fills the context of '{self._model}'")
        body = self._body(request, decoding, derive_seed(request.seed, number))
        stop = request.stop + self._end_texts

        def ask() -> tuple[tuple[str, str], Usage]:
            text, reason = self._negotiated(server, body, stop)
            written = min(len(self._prompter.encode_text(text)) + 1, request.max_tokens)
            return (text, reason), Usage(read, written)

        try:
            text, reason = server.paid([body, stop], Usage(read, request.max_tokens), ask)
        except TooLong as error:
            raise InputError(
                f"a prompt of {read} tokens and a reply of up to {request.max_tokens} are too "
                f"long for {server.url}. Serve the model with a longer context, or lower the "
                f"role's max_tokens. ({error})"
            ) from None
        tokens = self._prompter.encode_text(text)
        if not tokens or not (reason in CUT or text.endswith(stop)):
            tokens.append(min(self._prompter.end_tokens))
        return Completion(tokens, [math.nan] * len(tokens), reason in CUT), reason

    def _negotiated(
        self, server: Connection, body: dict[str, Any], stop: tuple[str, ...]
    ) -> tuple[str, str]:
        """Sends the fields that are not OpenAI's until the server rejects them."""
        if extensions := self._extensions:
            with suppress(Rejected):
                return _streamed(server, body | extensions, stop)
        reply = _streamed(server, body, stop)
        self._extensions = {}
        return reply

    def _body(self, request: Request, decoding: Decoding, seed: int) -> dict[str, Any]:
        tokens, tokenizer = request.prompt, self._prompter.tokenizer
        if max(tokens) >= FIRST_TOKEN:
            raise InputError(
                f"'{self._model}' is asked by the completions API, which takes no image"
            )
        if tokens[0] == tokenizer.bos_token_id and tokens[0] in tokenizer.encode(""):
            tokens = tokens[1:]  # the server adds it again
        return {
            "model": self._model,
            "prompt": self._prompter.decode(tokens),
            "max_tokens": request.max_tokens,
            "temperature": decoding.temperature,
            "top_p": decoding.top_p,
            "seed": seed,
            "stop": self._end_texts[:MOST_STOPS],
        } | ({"top_k": decoding.top_k} if decoding.top_k else {})


def _streamed(server: Connection, body: dict[str, Any], stop: tuple[str, ...]) -> tuple[str, str]:
    """Returns the text through any stop string, where it hangs up, and one of `WHOLE` or `CUT`."""
    text = ""
    with closing(server.stream(PATH, body)) as events:
        for event in events:
            match event:
                case {"choices": [{"text": str(more)} as choice]}:
                    text, reason = text + more, str(choice.get("finish_reason") or "")
                case {"choices": []}:
                    continue
                case _:
                    raise Lost(f"it sent {json.dumps(event)}")
            if ends := [text.index(one) + len(one) for one in stop if one in text]:
                return text[: min(ends)], "stop"
            if reason in WHOLE | CUT:
                return text, reason
            if reason:
                raise Lost(f"it ended a reply with '{reason}'")
    raise Lost("its reply broke off, or was no stream of completions")
