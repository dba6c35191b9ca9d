"""A frozen role on a chat server. It takes messages and gives text, and has no tokens to show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn

from coevo_core import scheduler
from coevo_core.errors import InputError
from coevo_core.grading.thinking import after_thinking
from coevo_core.progress import Progress
from coevo_core.prompting import Blank, Prompt
from coevo_core.sampling.policy import LONGEST_TOKEN, Policy
from coevo_core.sampling.protocol import GREEDY, Decoding, Sampler
from coevo_core.sampling.reply import Reply
from coevo_core.sampling.server_chat import Answer, ChatServer, Message, Turns
from coevo_core.sampling.server_client import CUT
from coevo_core.scheduler import Turn, batched, gather
from coevo_core.tools import PAUSE, Toolbox, call_tool, output_block

IN_FORM = "Lay your reply out like this, with your own words in place of the dots:"
TAG_TOKENS = 8  # for what closes a form, beside its leads


@dataclass(frozen=True)
class Chatting:
    """Asks for a batch of answers. `share` lets one process of a team ask for all of them."""

    server: ChatServer
    role: str
    share: Callable[[Callable[[], list[Answer]]], list[Answer]] = lambda ask: ask()

    def __call__(self, messages: list[Message]) -> list[Answer]:
        progress = Progress(len(messages), f"{self.role} samples")
        return self.share(lambda: self.server.answer(messages, progress.advance))


@dataclass(frozen=True)
class ChatPolicy(Policy):
    """Its `prompter` is the base model's, and only measures texts.

    Its replies have no `tokens`. `sampled` has an entry for each one that the server counted.
    """

    sampler: Sampler = field(init=False, repr=False, compare=False)
    chatting: Chatting = field(kw_only=True)

    async def replies(
        self, prompt: Prompt, count: int, decoding: Decoding | None = None
    ) -> list[Reply]:
        if not isinstance(prompt, Prompt):
            raise InputError(f"a role replies to a Prompt, and not to a {type(prompt).__name__}")
        decoding = decoding or (GREEDY if self.greedy and count == 1 else self.decoding)
        prompt = prompt.instructed(self.settings.instruction)
        if toolbox := prompt.toolbox:
            return await gather(self._with_tools(prompt, toolbox, decoding) for _ in range(count))
        return await gather(self._in_form(prompt, decoding) for _ in range(count))

    async def score(self, prompt: Prompt, reply: Reply | str) -> list[float]:
        self._refuse("score")

    async def choose(self, prompt: Prompt, options: Sequence[str]) -> list[float]:
        self._refuse("choose")

    def force(self, prompt: Prompt, text: str) -> Reply:
        self._refuse("force")

    def span(self, reply: Reply, start: int, end: int) -> Reply:
        self._refuse("span")

    def _refuse(self, method: str) -> NoReturn:
        raise InputError(
            f"the recipe calls {self.role}.{method}, which needs the model's tokens, and "
            f"{self.chatting.server.model} is on a chat server. Use a local model, or a server "
            "with the completions API."
        )

    async def _in_form(self, prompt: Prompt, decoding: Decoding) -> Reply:
        """A chat has no way to begin a reply, so the model writes the leads itself."""
        leads = "".join(blank.lead for blank in prompt.form)
        if leads and not prompt.examples:
            layout = f"{IN_FORM}\n{_filled(prompt.form, '...')}"
            prompt = replace(prompt, system=f"{prompt.system}\n\n{layout}".strip())
        room = self.settings.max_tokens + (len(leads) + TAG_TOKENS if leads else 0)
        reply = await self._ask(tuple(prompt.turns()), room, decoding)
        words = _only_blank(prompt.form, reply)
        return reply if words is None else replace(reply, text=_filled(prompt.form, words))

    async def _with_tools(self, prompt: Prompt, toolbox: Toolbox, decoding: Decoding) -> Reply:
        """A result goes back as the user's message, and what the model wrote past a call is cut."""
        turns, whole = tuple(prompt.turns()), Reply((), role=self.role)
        while (room := self.settings.max_tokens - len(whole.sampled)) > 0:
            turn = await self._ask(turns, room, decoding)
            call = await _first_call(toolbox, turn) if whole.tool_calls < toolbox.turns else None
            whole = replace(whole, sampled=whole.sampled + turn.sampled)
            if not call:
                text = whole.text + turn.text
                return replace(whole, text=text, ended=turn.ended, truncated=turn.truncated)
            (said, result), most = call, toolbox.result_tokens
            start = result[: most * LONGEST_TOKEN].encode(errors="replace").decode()
            told = output_block(self.prompter.clip(start, most))
            turns += (("assistant", said), ("user", told))
            whole = replace(whole, text=whole.text + said + told, tool_calls=whole.tool_calls + 1)
        return whole.cut_off()

    async def _ask(self, turns: Turns, room: int, decoding: Decoding) -> Reply:
        message = Message(turns, room, decoding, scheduler.next_seed())
        answer = await batched(self.chatting, message, Turn.MODEL)
        self.spend(answer.tokens)
        stops = (answer.text.index(one) for one in self.settings.stop if one in answer.text)
        cut = min(stops, default=None)
        truncated = cut is None and answer.reason in CUT
        return Reply(
            (),
            sampled=(True,) * min(answer.tokens, room),
            text=answer.text[:cut],
            ended=not truncated,
            truncated=truncated,
            role=self.role,
        )


def _only_blank(form: Sequence[Blank], reply: Reply) -> str | None:
    """Returns the words of a form's one blank, from a bare line or from the start of a verdict."""
    (first, *later), text = form, after_thinking(reply.text).strip()
    if not first.lead or any(blank.ends is not None for blank in later):
        return None
    if first.weighed and text.startswith(first.lead):
        words = text.removeprefix(first.lead).lstrip()
        ends = [words.index(end) for end in first.ends or () if end in words]
        return words[: min(ends)] if ends else None if reply.truncated else words
    is_bare = len(text.splitlines()) == 1 and first.lead.strip() not in text
    return text if is_bare and not reply.truncated else None


def _filled(form: Sequence[Blank], words: str) -> str:
    """Writes the form out with these words in each blank."""
    return "".join(
        blank.lead + ("" if blank.ends is None else words + "".join(blank.ends[:1]))
        for blank in form
    )


async def _first_call(toolbox: Toolbox, turn: Reply) -> tuple[str, str] | None:
    """Returns the text through its first call of a tool, and that call's result."""
    said = ""
    for part in f"{turn.text}\n".split(PAUSE)[:-1]:
        said += part + PAUSE
        if (result := await call_tool(toolbox, said)) is not None:
            return said, result
    return None
