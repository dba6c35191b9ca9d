"""The loop of the recipes whose replies only a judge can score.

A round checks the judge, trains on its scores, and then asks an anchor whether the gain is real.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from coevo_core.config.fields import Text, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role, Teacher
from coevo_core.config.schema import Settings
from coevo_core.config.validation import Values, merge
from coevo_core.errors import InputError
from coevo_core.evaluation.gaming import Comparison, wins
from coevo_core.judging.preferences import Pair, pair_prompt, prefer
from coevo_core.judging.prompts import claim_prompt
from coevo_core.judging.ratings import MIDDLE
from coevo_core.judging.rulings import reply_claim
from coevo_core.progress import log
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Recipe, Way
from coevo_core.recipe.judges import rule
from coevo_core.recipe.phases import Map, Phase
from coevo_core.recipe.presets import Presets
from coevo_core.recipe.roles import Frozen, Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipe.traits import trained_judge
from coevo_core.records import PoolEntry
from coevo_core.sampling.protocol import GREEDY
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.prose import ON_TASK, criteria_in

FEWEST_PROMPTS = 10  # from fewer, not even a good judge would be clearly better than chance
BEFORE = "first_replies"


class Anchor(Teacher):
    model: Text | None = setting(None, "a hub name or a folder; null is the judge", shown=True)
    prompts: int = setting(48, "behind each of the two checks; 0 skips both", shown=True, ge=0)


class JudgedSettings(Settings):
    task: Text | None = setting("open", "see `coevo recipes`", shown=True)
    given: Given = setting(Given(source="starter_prompts"), "The prompts to practise on.")
    solver: Role = setting(Role(max_tokens=2048), "The role that answers them.")
    judge: Teacher = setting(Teacher(samples=1, max_tokens=1024), "It rules on each criterion.")
    anchor: Anchor = setting(Anchor(samples=1, max_tokens=1024), "It compares old and new replies.")


@dataclass(frozen=True)
class FirstReply(Row):
    """It has a `stray` reply to another prompt, and whether the judge could tell the two apart."""

    question_id: str
    reply: str
    stray: str
    control: float | None


S = TypeVar("S", bound=JudgedSettings)


def presets(smoke: Values, paper: Values, **others: Values) -> Presets:
    sets: Values = {"datasets": ["rubric_tasks"], "validation": [], "metric": "rubric"}
    shared: Values = {"eval": sets | {"samples": 0}}
    small: Values = {
        "solver": {"max_tokens": 32},
        "judge": {"max_tokens": 48},
        "anchor": {"prompts": 4, "max_tokens": 8},
        "eval": {"limit": 4, "judge_tokens": 8},
    }
    own = {"smoke": merge(small, smoke), **others, "paper": paper}
    return {name: merge(shared, values) for name, values in own.items()}


def between_checks(*training: Phase) -> tuple[Phase, ...]:
    """The first of them must use the table `BEFORE`, so that it waits for the judge's check."""
    checking = ["solver", "judge", "anchor.prompts"]
    return (
        Map(BEFORE, record=FirstReply, uses=checking, **_each(3)),
        *training,
        Map("comparisons", record=Comparison, uses=[*checking, "anchor", BEFORE], **_each(13)),
    )


def _each(replies: int) -> dict[str, Any]:
    return {"count": lambda own: own.anchor.prompts, "replies": lambda _: replies}


def won(one: float | None, other: float | None) -> float | None:
    if one is None or other is None:
        return None
    return MIDDLE if one == other else float(one > other)


class Judged(Recipe[S]):
    """A relative replaces `scores`, and says in its phases how the solver and the judge improve."""

    needs = ("labels", "rubrics")
    roles: Mapping[str, Source] = {"solver": Trained(), "judge": Frozen(), "anchor": Frozen()}

    @property
    def supervision(self) -> str:
        return "scored by a judge"

    async def scores(
        self, run: Run, question: PoolEntry, replies: Sequence[Reply]
    ) -> list[float | None]:
        """Scores the replies as training does, with None where no verdict could be read."""
        raise NotImplementedError

    def judge_prompt(self, question: str, reply: str, criterion: str = ON_TASK) -> Prompt:
        return claim_prompt(self.judge_style, reply_claim("", question, reply, criterion))

    def anchor_prompt(self, question: str, new: str, old: str) -> Prompt:
        return pair_prompt(self.task.style, Pair(question, new, old))

    def ways(self) -> Sequence[Way]:
        """Simply telling the model what is wanted is the baseline to beat."""
        good = self.settings.rubric.good
        told = Way("your description in its prompt", lambda q: self.task.prompt(q).instructed(good))
        return [told] * bool(good)

    async def meets(self, run: Run, question: PoolEntry, text: str, criterion: str) -> float | None:
        """Gives the judge's chance that the criterion holds of a reply."""
        ruling = await rule(run, reply_claim(question.question_id, question.text, text, criterion))
        return None if ruling.error else ruling.value

    async def first_replies(self, run: Run) -> list[FirstReply]:
        """The judge should know a reply to its own prompt from one to another prompt."""
        distinct = [*{entry.text: entry for entry in self.tables.pool}.values()]
        asked = run.rng.sample(distinct, min(self.settings.anchor.prompts, len(distinct)))
        texts = await gather(self._greedy(run, question) for question in asked)

        async def row(question: PoolEntry, own: str, stray: str) -> FirstReply:
            pair = await gather(self.meets(run, question, one, ON_TASK) for one in (own, stray))
            return FirstReply(question.question_id, own, stray, won(*pair))

        rows = await gather(map(row, asked, texts, texts[1:] + texts[:1]))
        if self.round == 1 and len(rows) >= FEWEST_PROMPTS:
            _require_better_than_chance(rows)
        return rows

    async def comparisons(self, run: Run) -> list[Comparison]:
        pool, own = {one.question_id: one for one in self.tables.pool}, self.settings.anchor
        anchor = run.anchor if own.model or own.server or trained_judge(self) else run.judge

        async def prefers(request: str, one: str, other: str) -> float | None:
            if one == other:
                return MIDDLE
            found = await prefer(anchor, self.task.style, Pair(request, one, other))
            return None if found == (None, None) else won(found.value, MIDDLE)

        async def row(question: PoolEntry, first: FirstReply) -> Comparison:
            new, old = await self._greedy(run, question), first.reply
            wanted = f"{question.text}\n\nOf a good reply: {' '.join(criteria_in(question.label))}"
            scores = await self.scores(run, question, [Reply((), text=one) for one in (new, old)])
            return Comparison(
                *(question.question_id, new, len(new.split()) - len(old.split())),
                judge=MIDDLE if new == old else won(*scores),
                anchor=await prefers(wanted, new, old),
                control=await prefers(question.text, old, first.stray),
            )

        firsts = (one for one in self.tables.first_replies if one.question_id in pool)
        return await gather(row(pool[one.question_id], one) for one in firsts)

    async def _greedy(self, run: Run, question: PoolEntry) -> str:
        solver = replace(run.solver, decoding=GREEDY)
        return self.task.read(await solver.reply(self.solver_prompt(question.text))) or ""


def _require_better_than_chance(rows: Sequence[FirstReply]) -> None:
    found = wins(row.control for row in rows)
    said = (
        f"the judge tells a prompt's own reply from another prompt's in {found.value:.0%} of "
        f"{len(rows)} pairs ({found.low:.0%} to {found.high:.0%}), where chance is 50%"
    )
    if found.low > MIDDLE:
        return log.info(said)
    if sum(row.control is None for row in rows) > len(rows) / 2:
        remedy = "Most of its verdicts could not be read, so raise judge.max_tokens."
    elif sum(row.reply == row.stray for row in rows) > len(rows) / 2:
        remedy = "The solver gives most prompts the same reply, so start from a better model."
    else:
        remedy = (
            "Name a larger judge in judge.model, perhaps with judge.server. If your prompts are "
            "so alike that one reply suits many, measure the judge with `coevo probe --pairs` "
            "and set anchor.prompts=0."
        )
    raise InputError(f"nothing was trained, because {said}. {remedy}")
