"""What an episode works with: the roles' policies, the tables, and the rewards that it gives."""

import random
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, fields, replace
from inspect import isawaitable
from itertools import count
from typing import Any, TypeVar

from coevo_core import scheduler
from coevo_core.errors import InputError, suggest
from coevo_core.grading.questions import Parsed
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.rewarding import Rewarded, as_replies, as_reward
from coevo_core.records import ENCODER, Attempt, Decision, Passage, PoolEntry, Question, Vote
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import Decoding
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import Key, barrier, batched, gather
from coevo_core.task.base import Labelled
from coevo_core.training.rollouts import Reward
from coevo_core.voting.vote import vote

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Written(Question):
    """A new question keeps the reply that wrote it, so that it can be rewarded."""

    raw: Reply = field(compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class Sampled(Attempt):
    """A new attempt keeps its reply, and the passage that its question came from."""

    raw: Reply = field(compare=False, repr=False)
    passage_id: str | None = None


class Run:
    """A run is one batch of a phase. Each role is an attribute, and each episode has its own view.

    `item` and `sample` say which episode this is, and `group` stands for the item's episodes.
    `label` goes into the ids of new questions.
    """

    def __init__(
        self,
        recipe: Recipe[Any],
        roles: Mapping[str, Policy],
        batch: int = 0,
        label: str = "q",
        influence: Any = None,
        trials: Any = None,
    ) -> None:
        self.recipe, self.roles, self.batch, self._label = recipe, roles, batch, label
        self.rewards: list[Rewarded] = []
        self.influence, self.trials = influence, trials  # if it needs gradients, or trials
        self._ledger, self._attempts = recipe.tables.ledger, Counter[str]()
        self._added: list[tuple[Key, str, Any]] = []
        self.is_shard = False
        self._enter((), None, 0, f"{self._reserve(1):06}")

    def __getattr__(self, role: str) -> Policy:
        if role.startswith("_"):
            raise AttributeError(role)
        if role not in self.roles:
            hint = "name it in the phase's `uses`" if role in self.recipe.roles else None
            raise InputError(f"run.{role} is no role here: {hint or suggest(role, self.roles)}")
        return self.roles[role]

    @property
    def rng(self) -> random.Random:
        return scheduler.rng()

    def draw(self, table: str, count: int) -> list[Any]:
        """Draws rows in epochs, so that none comes again until all the others have come."""
        tables = self.recipe.tables
        return tables.draw(table, tables.usable(table), count, self.rng)

    async def each(
        self, episode: Callable[..., Any], items: Iterable[Any], samples: int = 1, first: int = 0
    ) -> list[Any]:
        """Plays `samples` episodes of each item side by side, and returns their results in order.

        `first` numbers the first item, where they are part of a longer list.
        """
        listed, start = list(items), scheduler.next_key()
        # Within an episode the numbers start afresh, as other shards have the stage's next ones.
        within = f"{self._next_number()}-" if self.group else ""
        offset = 0 if within else self._reserve(len(listed) * samples)

        async def play(number: int, item: Any, sample: int) -> Any:
            scheduler.rekey((*start, first + number, sample))
            run = copy(self)
            place = offset + number * samples + sample
            run._enter((*start, number), item, sample, f"{within}{place:0{3 if within else 6}}")
            return await finished(episode(run, item))

        results = await gather(
            play(number, item, n) for number, item in enumerate(listed) for n in range(samples)
        )
        self.commit(start)
        return results

    def barrier(self, work: Callable[[list[Any]], Sequence[T]], value: Any) -> Awaitable[T]:
        """Waits for the whole batch. `work` gets every episode's value, and gives each a result."""
        if self.is_shard:
            raise InputError("a map's shards cannot wait at a barrier; use a map with no `over`")
        return barrier(work, value)

    def reward(
        self,
        work: Reply | Written | Sampled | Sequence[Reply],
        reward: Reward | float,
        group: Hashable = None,
        **parts: float,
    ) -> None:
        """Rewards a reply, or several turns as one. A group is one role's replies for one item."""
        reward = as_reward(reward)
        about = work if isinstance(work, Written | Sampled) else self.item
        reward = replace(
            reward,
            parts=reward.parts | {name: float(value) for name, value in parts.items()},
            question_id=reward.question_id or getattr(about, "question_id", None),
            passage_id=reward.passage_id or getattr(about, "passage_id", None),
        )
        replies = as_replies(work.raw if isinstance(work, Written | Sampled) else work)
        if reward.by_token and [len(reward.by_token)] != [len(one.tokens) for one in replies]:
            raise InputError(
                "a reward by token needs one reply, and a number for each of its tokens"
            )
        named = ("item", self.group) if group is None else ("named", group)
        episode_id = f"r{self.recipe.round}-{self._label}{self._number}"
        key, turns = scheduler.next_key(), [next(self._turns) for _ in replies]
        self.rewards.append(Rewarded(key, named, replies, reward, episode_id, turns))

    def pair(self, query: str, passage_id: str, **parts: float) -> None:
        """Has the encoder learn to find that passage by the query."""
        self.reward(Reply((), text=query, role=ENCODER), Reward(1.0, parts, passage_id=passage_id))

    async def ask(
        self,
        role: str,
        prompt: Prompt,
        about: Labelled | Passage | None = None,
        needs_answer: bool = False,
        parse: Callable[[Reply], Parsed | Awaitable[Parsed]] | None = None,
        **columns: Any,
    ) -> Written:
        """Has the role write a question, and records it. Its `problem` says if it is unusable."""
        id_, policy, recipe = self.new_id(), getattr(self, role), self.recipe
        reply, shown = await policy.reply(prompt), [text for _, text in prompt.turns()]
        parsed = parse(reply) if parse else recipe.task.parse(reply, shown, needs_answer)
        text, answer, error = await finished(parsed)
        if not error and len(policy.prompter.encode_text(text)) > recipe.question_tokens:
            error = "too_long"
        if not error and await batched(recipe.tables.leaks, text):
            error = "held_out"
        question = Written(
            *(recipe.round, id_, text, answer, error, reply.text, policy.weights, role),
            parent=getattr(about, "question_id", None),
            tokens=sum(reply.sampled),
            passage_id=getattr(about, "passage_id", None),
            raw=reply,
            **columns,
        )
        self.record("questions", question)
        return question

    async def attempt(
        self,
        question: Labelled,
        samples: int,
        decoding: Decoding | None = None,
        prompt: Prompt | None = None,
        role: str = "solver",
    ) -> list[Sampled]:
        """Has the role answer a question that many times, and records the attempts."""
        policy, recipe, id_ = getattr(self, role), self.recipe, _usable(question).question_id
        first, self._attempts[id_] = self._attempts[id_], self._attempts[id_] + samples
        prompt = prompt or recipe.solver_prompt(question.text)
        attempts = [
            Sampled(
                *(recipe.round, id_, sample, reply.text, recipe.task.read(reply), reply.truncated),
                *(sum(reply.sampled), policy.weights, reply.tool_calls, role),
                raw=reply,
                passage_id=getattr(question, "passage_id", None),
            )
            for sample, reply in enumerate(await policy.replies(prompt, samples, decoding), first)
        ]
        self.record("attempts", *attempts)
        return attempts

    def vote(self, attempts: Sequence[Attempt], truth: str | None = None, planned: int = 0) -> Vote:
        """Records their commonest answer. With a `truth`, the agreement is their success."""
        self.record("votes", result := vote(attempts, planned, truth, self.recipe.task.same))
        return result

    def success(self, attempts: Sequence[Attempt], share: float, label: str | None) -> Vote:
        """Records attempts that were checked and not voted on, with `share` as their agreement."""
        counted = replace(vote(attempts, same=str.__eq__), tied=False, checked=True)
        self.record("votes", result := replace(counted, label=label, agreement=share))
        return result

    def decide(
        self,
        question: Question,
        reason: str | None = None,
        label: str | None = None,
        vote: Vote | None = None,
    ) -> bool:
        """Records that a question is dropped for its own problem or this reason, or else kept.

        Its label is the one given, or else its vote's.
        """
        reason, own = question.problem or reason, (question.topic, question.passage_id)
        label, confidence = (label or vote.label, vote.agreement) if vote else (label, None)
        said = (not reason, reason or "kept", question.text, label, confidence)
        self.record("curriculum", Decision(self.recipe.round, question.question_id, *said, *own))
        return not reason

    def add(self, table: str, row: Any) -> None:
        """Adds a row to the recipe's state, once the episodes beside this one have ended."""
        self._added.append((scheduler.next_key(), table, row))

    def add_to_pool(
        self, question: Labelled, label: str | None = None, **columns: Any
    ) -> PoolEntry:
        round, columns = self.recipe.round, {"kind": self.recipe.task.kind} | columns
        entry = PoolEntry(
            round, _usable(question).question_id, question.text, label, joined=round, **columns
        )
        self.add("pool", entry)
        return entry

    def record(self, table: str, *rows: Any) -> None:
        key = (self.batch, *scheduler.next_key())
        self._ledger.recorded[table] += [(key, stored(row)) for row in rows]

    def new_id(self, label: str | None = None) -> str:
        """Returns an id for a question of this episode, which no other in the run has."""
        return f"r{self.recipe.round}-{label or self._label}{self._next_number()}"

    def commit(self, under: Key = ()) -> None:
        """Makes the additions of the episodes that have ended, in the order of their keys."""
        ended = [one for one in self._added if one[0][: len(under)] == under]
        self._added[:] = [one for one in self._added if one[0][: len(under)] != under]
        for _, table, row in sorted(ended, key=lambda one: one[0]):
            getattr(self.recipe.tables, table).append(row)

    def _enter(self, group: Key, item: Any, sample: int, number: str) -> None:
        self.group, self.item, self.sample = group, item, sample
        self._number, self._questions, self._turns = number, count(), count()

    def _next_number(self) -> str:
        return f"{self._number}.{later}" if (later := next(self._questions)) else self._number

    def _reserve(self, episodes: int) -> int:
        self._ledger.episodes += episodes
        return self._ledger.episodes - episodes


def _usable(question: Labelled) -> Labelled:
    """One of a question's possible problems is that it copies a held-out one."""
    if error := getattr(question, "problem", None):
        raise InputError(f"the recipe uses a question that is {error}; check `question.problem`")
    return question


async def finished(result: T | Awaitable[T]) -> T:
    """A step that calls no model may be a plain function."""
    return await result if isawaitable(result) else result


def stored(row: Any) -> Any:
    """Drops a question's or an attempt's reply, which its table does not keep."""
    if not isinstance(row, Written | Sampled):
        return row
    record = Question if isinstance(row, Written) else Attempt
    return record(**{column.name: getattr(row, column.name) for column in fields(record)})
