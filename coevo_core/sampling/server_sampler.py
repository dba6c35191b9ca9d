"""Samples a frozen model from a server with OpenAI's completions API.

Prompts and replies travel as text, and there are no log-probabilities to train on. Stop strings
are found here, because a server would cut them off and not say which one it met.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from typing import Any

import httpx

from coevo_core.errors import InputError
from coevo_core.hashing import derive_seed
from coevo_core.progress import log
from coevo_core.prompting import Prompter
from coevo_core.sampling.protocol import (
    GREEDY,
    Completion,
    Decoding,
    OnProgress,
    Request,
    Scoring,
    distinct_scorings,
)
from coevo_core.sampling.server_client import CUT, ServerClient, TooLong

ENOUGH_TO_VARY = 20  # samples
MOST_STOPS = 4  # OpenAI's limit


class ServerSampler:
    def __init__(self, url: str, model: str, prompter: Prompter, at_once: int) -> None:
        self._model, self._prompter, self._at_once = model, prompter, at_once
        ends = sorted(prompter.end_tokens, key=lambda end: (end != prompter.end_of_reply, end))
        self._end_texts = tuple(text for end in ends if (text := prompter.decode([end])))
        # vLLM and SGLang stop at ids. llama.cpp matches `stop` only on tokens that it preserves.
        extensions = {"stop_token_ids": ends, "preserved_tokens": self._end_texts}
        self._server = ServerClient(url, extensions)

    def sample(
        self, role: str, requests: Sequence[Request], decoding: Decoding, on_progress: OnProgress
    ) -> list[list[Completion]]:
        groups, endings = [], Counter[str]()
        with self._connected() as (submit, http, abandoned):
            pending = [
                [
                    submit(self._complete, http, request, how, number, abandoned)
                    for number, how in enumerate(
                        [GREEDY] * request.greedy + [decoding] * request.samples
                    )
                ]
                for request in requests
            ]
            for group in pending:
                done = [future.result() for future in group]
                groups.append([completion for completion, _ in done])
                endings.update(reason for _, reason in done)
                on_progress(len(group))
        for reason in sorted(endings.keys() & CUT - {"length"}):
            log.warning(
                f"the server cut off {endings[reason]} of {endings.total()} replies with "
                f"'{reason}'; they count as truncated"
            )
        by_prompt = defaultdict[tuple[int, ...], list[Completion]](list)
        for request, completions in zip(requests, groups, strict=True):
            by_prompt[request.prompt] += completions
        repeats = [one.tokens == own[0].tokens for own in by_prompt.values() for one in own[1:]]
        if decoding.temperature and len(repeats) >= ENOUGH_TO_VARY and all(repeats):
            log.warning("no two samples of a prompt differ; the server may ignore the temperature")
        return groups

    def score(self, role: str, requests: Sequence[Scoring]) -> list[list[float]]:
        distinct = distinct_scorings(requests, self._prompter.context)
        with self._connected() as (submit, http, abandoned):
            pending = {r: submit(self._score, http, r, abandoned) for r in distinct}
            return [[*pending[r].result()] if r.tokens else [] for r in requests]

    def sync(self) -> None:
        raise AssertionError("a served model does not train")

    def sleep(self) -> None:
        """A server's memory is not ours to free."""

    @contextmanager
    def _connected(self) -> Iterator[tuple[Callable[..., Future[Any]], httpx.Client, Event]]:
        """Yields threads, their connections, and an event that ends their waits after an error."""
        threads, abandoned = ThreadPoolExecutor(self._at_once), Event()
        with self._server.connect(self._at_once) as http:
            try:
                yield threads.submit, http, abandoned
            finally:
                threads.shutdown(wait=False, cancel_futures=True)
                abandoned.set()

    def _score(self, http: httpx.Client, request: Scoring, abandoned: Event) -> list[float]:
        """Sends ids, since a server could split the text into other tokens."""
        body = {"model": self._model, "prompt": request.sequence}
        try:
            return self._server.echo(http, body, len(request.tokens), abandoned)
        except TooLong as error:
            raise InputError(
                f"a text of {len(request.sequence)} tokens is too long for {self._server.url} to "
                f"score. Serve the model with a longer context. ({error})"
            ) from None

    def _complete(
        self,
        http: httpx.Client,
        request: Request,
        decoding: Decoding,
        number: int,
        abandoned: Event,
    ) -> tuple[Completion, str]:
        """Returns the completion, and the server's reason for ending it."""
        prompt = f"a prompt of {len(request.prompt)} tokens"
        if request.max_tokens < 1:  # llama.cpp would take -1 for no limit
            raise InputError(f"{prompt} fills the context of '{self._model}'")
        body = self._body(request, decoding, derive_seed(request.seed, number))
        stop = request.stop + self._end_texts
        try:
            text, reason = self._server.complete(http, body, stop, abandoned)
        except TooLong as error:
            raise InputError(
                f"{prompt} and a reply of up to {request.max_tokens} are too long for "
                f"{self._server.url}. Serve the model with a longer context, or lower the "
                f"role's max_tokens. ({error})"
            ) from None
        tokens = self._prompter.encode_text(text)
        if not tokens or not (reason in CUT or text.endswith(stop)):
            tokens.append(min(self._prompter.end_tokens))
        return Completion(tokens, [math.nan] * len(tokens), reason in CUT), reason

    def _body(self, request: Request, decoding: Decoding, seed: int) -> dict[str, Any]:
        tokens, tokenizer = request.prompt, self._prompter.tokenizer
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
