"""A role as a recipe sees it: prompts go in and replies come out."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import NamedTuple

from coevo_core.config.roles import Role
from coevo_core.grading.thinking import opened_thinking
from coevo_core.hashing import derive_seed
from coevo_core.progress import Progress
from coevo_core.prompting import Blank, Prompt, Prompter
from coevo_core.sampling.protocol import Completion, Decoding, Request, Sampler
from coevo_core.tools import PAUSE, Toolbox, output_block

OPENING_TOKENS = 12  # of a prompt's end, in which a template may open the thinking
LONGEST_TOKEN = 32  # characters; it spares the tokenizer a megabyte of output


@dataclass(frozen=True)
class Reply:
    """`sampled` is False at the tokens that the harness wrote, which are never trained on.

    `odds` are the likeliest first words of a weighed blank, each with its probability. Replies
    with the same `call` were sampled together.
    """

    prompt: tuple[int, ...]
    tokens: tuple[int, ...] = ()
    sampled: tuple[bool, ...] = ()
    logprobs: tuple[float, ...] = ()
    text: str = ""
    ended: bool = False
    truncated: bool = False
    odds: tuple[tuple[str, float], ...] = ()
    tool_calls: int = 0
    call: int = field(default=0, compare=False)


class _Draft(NamedTuple):
    """A reply so far, and how to go on from it."""

    reply: Reply
    samples: int
    greedy: bool


@dataclass(frozen=True)
class Policy:
    """A role with no weights of its own plays with those of the role it has `borrowed` from."""

    role: str
    settings: Role
    weights: str
    sampler: Sampler
    prompter: Prompter
    borrowed: str | None = None
    spend: Callable[[int], None] = lambda tokens: None

    def reply(
        self,
        prompts: Sequence[Prompt],
        samples: int,
        decoding: Decoding,
        seed: int,
        greedy: bool = False,
    ) -> list[list[Reply]]:
        """A group of replies to each prompt, after a greedy one if asked. They share one form."""
        if not prompts:
            return []
        toolbox = prompts[0].toolbox
        first, *later = (
            (*[Blank(ends=(PAUSE,))] * toolbox.turns, Blank()) if toolbox else prompts[0].form
        )
        call = derive_seed(seed, self.role, repr(decoding))
        empty = [_Draft(self._begin(prompt, first, call), samples, greedy) for prompt in prompts]
        replies = self._fill(first, empty, decoding, seed)
        kinds = [True] * greedy + [False] * samples
        for turn, blank in enumerate(later):
            replies = [self._cut_if_spent(reply, blank) for reply in replies]
            if toolbox:
                replies = self._with_results(replies, toolbox)
            open_ = {
                index: _Draft(reply, samples=int(not is_greedy), greedy=is_greedy)
                for index, (reply, is_greedy) in enumerate(zip(replies, cycle(kinds)))
                if not reply.ended
            }
            filled = self._fill(
                blank, [*open_.values()], decoding, derive_seed(seed, "blank", turn)
            )
            for index, reply in zip(open_, filled, strict=True):
                replies[index] = reply
        size = len(kinds)
        return [replies[start : start + size] for start in range(0, len(replies), size)]

    def force(self, prompt: Prompt, text: str) -> Reply:
        """Another's text as this role's reply. With no log-probabilities, it suits SFT and DPO."""
        tokens = (*self.prompter.encode_text(text), self.prompter.end_of_reply)
        asked = tuple(self.prompter.encode(prompt))
        return Reply(asked, tokens, (True,) * len(tokens), text=text, ended=True)

    def untrained_from(self, reply: Reply, mark: str) -> Reply:
        """With the last such mark, and all after it, out of the loss."""
        whole, places = self.prompter.decode(reply.tokens), range(len(reply.tokens))
        if (start := whole.rfind(mark)) < 0:
            return reply
        kept = bisect(places, start, key=lambda n: len(self.prompter.decode(reply.tokens[: n + 1])))
        return replace(reply, sampled=reply.sampled[:kept] + (False,) * (len(places) - kept))

    def _begin(self, prompt: Prompt, first: Blank, call: int) -> Reply:
        """If the template opens the thinking, so does the text, and a cut-off reply shows as one.

        A form's lead starts the answer at once, and leaves no room to think.
        """
        tokens = tuple(self.prompter.encode(prompt))
        ending = "" if first.lead else self.prompter.decode(tokens[-OPENING_TOKENS:])
        return Reply(tokens, text=opened_thinking(ending), call=call)

    def _cut_if_spent(self, reply: Reply, blank: Blank) -> Reply:
        lead = tuple(self.prompter.encode_text(blank.lead))
        spent = not reply.ended and (reply.truncated or self._room(reply, lead) <= 0)
        return replace(reply, ended=True, truncated=True) if spent else reply

    def _with_results(self, replies: list[Reply], toolbox: Toolbox) -> list[Reply]:
        results = toolbox.results(["" if reply.ended else reply.text for reply in replies])
        return [
            reply if result is None else self._with_result(reply, result, toolbox.result_tokens)
            for reply, result in zip(replies, results, strict=True)
        ]

    def _with_result(self, reply: Reply, result: str, most_tokens: int) -> Reply:
        prompter = self.prompter
        tokens = prompter.encode_text(
            result[: most_tokens * LONGEST_TOKEN].encode(errors="replace").decode()
        )
        text = prompter.escape_special(output_block(prompter.decode(tokens[:most_tokens])))
        lead = tuple(prompter.encode_text(text))
        if self._room(reply, lead) <= 0:
            return replace(reply, ended=True, truncated=True)
        return replace(_led(reply, lead, text), tool_calls=reply.tool_calls + 1)

    def _fill(
        self, blank: Blank, drafts: list[_Draft], decoding: Decoding, seed: int
    ) -> list[Reply]:
        lead = tuple(self.prompter.encode_text(blank.lead))
        if blank.ends is None:
            return [_led(draft.reply, lead, blank.lead) for draft in drafts]
        stop = (*self.settings.stop, *self.prompter.stop)
        requests = [
            Request(
                prompt=draft.prompt + draft.tokens + lead,
                samples=samples,
                max_tokens=self._room(draft, lead),
                seed=derive_seed(seed, index),
                stop=stop + blank.ends,
                greedy=greedy,
                weighed=blank.weighed,
            )
            for index, (draft, samples, greedy) in enumerate(drafts)
        ]
        progress = Progress(sum(r.completions for r in requests), f"{self.role} samples")
        groups = self.sampler.sample(
            self.borrowed or self.role, requests, decoding, progress.advance
        )
        self.spend(sum(len(completion.tokens) for group in groups for completion in group))
        return [
            self._extend(draft, blank, lead, completion, stop)
            for (draft, _, _), group in zip(drafts, groups, strict=True)
            for completion in group
        ]

    def _room(self, draft: Reply, lead: tuple[int, ...]) -> int:
        """A long held-out question can leave less of the context than the role may use."""
        room, context = self.settings.max_tokens - sum(draft.sampled), self.prompter.context
        return min(room, context - len(draft.prompt + draft.tokens + lead)) if context else room

    def _extend(
        self,
        draft: Reply,
        blank: Blank,
        lead: tuple[int, ...],
        completion: Completion,
        stop: tuple[str, ...],
    ) -> Reply:
        tokens = completion.tokens
        end_token = tokens[-1] in self.prompter.end_tokens
        written = self.prompter.decode(tokens[:-1] if end_token else tokens)
        cut = min((written.index(text) for text in stop if text in written), default=None)
        draft = _led(draft, lead, blank.lead)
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


def _led(draft: Reply, lead: tuple[int, ...], text: str) -> Reply:
    """With what the harness writes next."""
    return replace(
        draft,
        tokens=draft.tokens + lead,
        sampled=draft.sampled + (False,) * len(lead),
        logprobs=draft.logprobs + (0.0,) * len(lead),
        text=draft.text + text,
    )
