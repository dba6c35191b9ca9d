"""A role as an episode sees it: it replies, holds a chat, scores given text, and chooses."""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache

from coevo_core import scheduler
from coevo_core.config.roles import Role
from coevo_core.errors import InputError
from coevo_core.grading.thinking import opened_thinking
from coevo_core.hashing import derive_seed
from coevo_core.images.marks import image_in
from coevo_core.progress import log
from coevo_core.prompting import Blank, Prompt, Prompter
from coevo_core.sampling.calls import Sampling, Scorer
from coevo_core.sampling.protocol import Completion, Decoding, Request, Sampler, Scoring
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import Turn, batched, gather
from coevo_core.tools import PAUSE, Toolbox, call_tool, output_block

OPENING_TOKENS = 12  # of a prompt's end, in which a template may open the thinking
LONGEST_TOKEN = 32  # characters; it spares the tokenizer a megabyte of output


@dataclass(frozen=True)
class Policy:
    """A role with no weights of its own plays with those of the role it has `borrowed` from.

    A `greedy` policy takes the likeliest tokens for a single reply with no decoding of its own, and
    shares its batches with one that samples.
    """

    role: str
    settings: Role
    weights: str
    sampler: Sampler
    prompter: Prompter
    borrowed: str | None = None
    spend: Callable[[int], None] = lambda tokens: None
    decoding: Decoding = field(default_factory=Decoding)
    greedy: bool = False

    async def reply(self, prompt: Prompt, decoding: Decoding | None = None) -> Reply:
        return (await self.replies(prompt, 1, decoding))[0]

    async def replies(
        self, prompt: Prompt, count: int, decoding: Decoding | None = None
    ) -> list[Reply]:
        """Draws that many. A prompt that fills the context gets empty ones, marked as truncated."""
        if not isinstance(prompt, Prompt):
            raise InputError(f"a role replies to a Prompt, and not to a {type(prompt).__name__}")
        if self.greedy and (decoding or count != 1):
            return await replace(self, greedy=False).replies(prompt, count, decoding)
        decoding, toolbox = decoding or self.decoding, prompt.toolbox
        first, *later = (
            (*[Blank(ends=(PAUSE,))] * toolbox.turns, Blank()) if toolbox else prompt.form
        )
        draft = self._begin(prompt, first, decoding)
        if not count:
            return []
        if self._room(draft, first) <= 0:
            _warn_of_no_room(self.role)
            return [draft.cut_off()] * count
        drafts = await self._fill(draft, first, count, decoding)
        if later:
            drafts = await gather(self._finish(one, later, toolbox, decoding) for one in drafts)
        return drafts

    def chat(self, prompt: Prompt) -> "Chat":
        return Chat(self, prompt)

    async def score(self, prompt: Prompt, reply: Reply | str) -> list[float]:
        """Returns the log-probability of each token of that reply to the prompt."""
        tokens = self.prompter.encode_text(reply) if isinstance(reply, str) else reply.tokens
        lead = self.prompter.encode_text(prompt.form[0].lead) if isinstance(reply, str) else ()
        return await self.rescore(Reply((*self._encode(prompt), *lead), tuple(tokens)))

    async def rescore(self, reply: Reply) -> list[float]:
        """Returns the log-probability of each token of a reply, after its own prompt's tokens."""
        request = Scoring(reply.prompt, reply.tokens)
        return await batched(Scorer(self.sampler, self.borrowed or self.role), request, Turn.MODEL)

    async def choose(self, prompt: Prompt, options: Sequence[str]) -> list[float]:
        """Returns how likely the reply is to start with each option. The chances sum to 1."""
        totals = [*map(sum, await gather(self.score(prompt, option) for option in options))]
        odds = [math.exp(total - max(totals)) for total in totals]
        return [one / sum(odds) for one in odds]

    def force(self, prompt: Prompt, text: str) -> Reply:
        """Makes any text this role's reply. With no log-probabilities, it suits SFT and DPO."""
        tokens = (*self.prompter.encode_text(text), self.prompter.end_of_reply)
        sampled = (True,) * len(tokens)
        return Reply(self._encode(prompt), tokens, sampled, text=text, ended=True, role=self.role)

    def spliced(
        self, prompt: Prompt, parts: Sequence[tuple[str, bool]], truncated: bool = False
    ) -> Reply:
        """Forces a reply of several texts, each with whether it is trained on."""
        (first, trains), *rest = parts
        written = [(first.removeprefix(self._opened(self._encode(prompt))), trains), *rest]
        encoded = [(self.prompter.encode_text(text), trains) for text, trains in written]
        encoded += [([self.prompter.end_of_reply], True)] * (not truncated)
        return replace(
            self.force(prompt, "".join(text for text, _ in parts)),
            tokens=tuple(token for own, _ in encoded for token in own),
            sampled=tuple(trains for own, trains in encoded for _ in own),
            truncated=truncated,
        )

    def result_block(self, result: str, most_tokens: int) -> str:
        """Fences the start of a tool's result, as the model will read it."""
        start = result[: most_tokens * LONGEST_TOKEN].encode(errors="replace").decode()
        return self.prompter.escape_special(output_block(self.prompter.clip(start, most_tokens)))

    def document(self, title: str, text: str) -> Reply:
        """Makes a text to train on by SFT as it stands under its title, outside any chat."""
        lead, tokens = (tuple(self.prompter.encode_text(one)) for one in (f"{title}\n", text))
        return Reply(lead, tokens, (True,) * len(tokens), text=text, ended=True, role=self.role)

    def span(self, reply: Reply, start: int, end: int) -> Reply:
        """Returns the reply with only the tokens of `reply.text[start:end]` left to train on."""
        places, mark = range(len(reply.tokens)), self._opened(reply.prompt)
        opened = len(mark) * reply.text.startswith(mark)

        def written(count: int) -> int:
            return opened + len(self.prompter.decode(reply.tokens[: count + 1]))

        first = bisect(places, start, key=written)
        last = len(places) if end >= len(reply.text) else bisect(places, end, key=written)
        return replace(reply, sampled=tuple(first <= n < last and reply.sampled[n] for n in places))

    def sample(
        self, prompts: Sequence[Prompt], count: int, decoding: Decoding, seed: int
    ) -> list[list[Reply]]:
        """Draws a group of replies to each prompt, for a caller that is not an episode."""
        return scheduler.run(gather(self.replies(one, count, decoding) for one in prompts), seed)

    @cached_property
    def _encode(self) -> Callable[[Prompt], tuple[int, ...]]:
        """The episodes of one item each ask for the same prompt."""
        role, own, prompter = self.role, self.settings.instruction, self.prompter

        @lru_cache(maxsize=8)
        def encode(prompt: Prompt) -> tuple[int, ...]:
            if image_in(prompt.user) and not prompter.image_tokens:
                raise InputError(f"the {role} is shown an image, and its model cannot see")
            return tuple(prompter.encode(prompt.instructed(own)))

        return encode

    def _begin(self, prompt: Prompt, first: Blank, decoding: Decoding) -> Reply:
        """If the template opens the thinking, so does the text, and a cut-off reply shows as one.

        A form's lead starts the answer at once, and leaves no room to think.
        """
        tokens, call = self._encode(prompt), derive_seed(self.role, repr(decoding))
        text = "" if first.lead else self._opened(tokens)
        return Reply(tokens, text=text, role=self.role, call=call)

    def _opened(self, prompt: tuple[int, ...]) -> str:
        return opened_thinking(self.prompter.decode(prompt[-OPENING_TOKENS:]))

    async def _finish(
        self, reply: Reply, blanks: Sequence[Blank], toolbox: Toolbox | None, decoding: Decoding
    ) -> Reply:
        for blank in blanks:
            if reply.ended:
                break
            if reply.truncated or self._room(reply, blank) <= 0:
                return reply.cut_off()
            if toolbox and (result := await call_tool(toolbox, reply.text)) is not None:
                if not (told := self._with_result(reply, result, toolbox.result_tokens)):
                    return reply.cut_off()
                reply = told
            (reply,) = await self._fill(reply, blank, 1, decoding)
        return reply

    def _with_result(self, reply: Reply, result: str, most_tokens: int) -> Reply | None:
        """Returns None if the result would leave no room to go on."""
        text = self.result_block(result, most_tokens)
        if self._room(reply, Blank(text)) <= 0:
            return None
        lead = tuple(self.prompter.encode_text(text))
        return replace(reply.led_by(lead, text), tool_calls=reply.tool_calls + 1)

    async def _fill(
        self, draft: Reply, blank: Blank, count: int, decoding: Decoding
    ) -> list[Reply]:
        room, stop = self._room(draft, blank), (*self.settings.stop, *self.prompter.stop)
        draft = draft.led_by(tuple(self.prompter.encode_text(blank.lead)), blank.lead)
        if blank.ends is None:
            return [draft] * count
        request = Request(
            prompt=draft.prompt + draft.tokens,
            samples=0 if self.greedy else count,
            max_tokens=room,
            seed=scheduler.next_seed(),
            stop=stop + blank.ends,
            greedy=self.greedy,
            weighed=blank.weighed,
        )
        sampling = Sampling(self.sampler, self.borrowed or self.role, decoding, self.spend)
        completions = await batched(sampling, request, Turn.MODEL)
        return [self._extend(draft, completion, stop) for completion in completions]

    def _room(self, draft: Reply, blank: Blank) -> int:
        """A long held-out question can leave less of the context than the role may use."""
        room, context = self.settings.max_tokens - sum(draft.sampled), self.prompter.context
        used = len(draft.prompt) + len(draft.tokens) + len(self.prompter.encode_text(blank.lead))
        return min(room, context - used) if context else room

    def _extend(self, draft: Reply, completion: Completion, stop: tuple[str, ...]) -> Reply:
        tokens = completion.tokens
        end_token = tokens[-1] in self.prompter.end_tokens
        written = self.prompter.decode(tokens[:-1] if end_token else tokens)
        cut = min((written.index(text) for text in stop if text in written), default=None)
        return replace(
            draft,
            tokens=(*draft.tokens, *tokens),
            sampled=draft.sampled + (True,) * len(tokens),
            logprobs=(*draft.logprobs, *completion.logprobs),
            text=draft.text + written[:cut],
            ended=end_token or cut is not None,
            truncated=completion.truncated,
            odds=draft.odds + tuple((self.prompter.decode([t]), p) for t, p in completion.odds),
        )


@cache  # once for each role
def _warn_of_no_room(role: str) -> None:
    log.warning(f"some prompts of the {role} fill its model's context, and get an empty reply")


@dataclass
class Chat:
    """A conversation with one role. `replies` are its turns so far."""

    policy: Policy
    prompt: Prompt
    replies: list[Reply] = field(default_factory=list)

    async def reply(self, message: str = "") -> Reply:
        """Returns the first reply to the prompt, and after that the reply to each `message`."""
        if self.replies:
            self.prompt = self.prompt.followed(self.replies[-1].text, message)
        elif message:
            self.prompt = replace(self.prompt, user=f"{self.prompt.user}\n\n{message}")
        self.replies.append(await self.policy.reply(self.prompt))
        return self.replies[-1]
