"""The loop of a scalar reward model: it learns from pairs, and then ranks replies for DPO.

Its score is the log-odds of the judge's yes against its no, on the prompt's fixed criteria.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from coevo_core.config.fields import Count, GroupSize, Section, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Decoding, Preference, Ranking
from coevo_core.config.validation import Values
from coevo_core.judging.rulings import WORDS
from coevo_core.recipe.phases import Map, Phase, Update
from coevo_core.recipe.roles import Frozen, Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.judges.loop import BEFORE, Judged, JudgedSettings, between_checks
from coevo_core.recipes.on_pool import QUICK_FIT
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.prose import criteria_in
from coevo_core.training.rollouts import Reward

SAMPLING = Decoding(0.8, 0.95)
QUICK: Values = {
    "rank": {"prompts": 6, "samples": 3},
    "train_judge": QUICK_FIT,
    "train_solver": QUICK_FIT,
}


class Ranks(Section):
    prompts: Count = setting(2000, "behind each set of pairs", shown=True)
    samples: GroupSize = setting(5, "replies that are ranked for each", shown=True)


class RankedSettings(JudgedSettings):
    judge: Role = setting(Role(max_tokens=8), "The reward model.")  # type: ignore[assignment]
    reference: Role = setting(Role(max_tokens=8), "The untrained model, from which that starts.")
    rank: Ranks = setting(Ranks(), "How the pairs are made.")
    train_judge: Ranking = setting(Ranking(learning_rate=2e-6), "It learns afresh in each round.")
    train_solver: Preference = setting(  # type: ignore[assignment]
        Preference(learning_rate=7e-7, beta=0.01), "DPO on the ranked pairs."
    )


@dataclass(frozen=True)
class Ranked(Row):
    """One reply to a prompt is `chosen` over another, and the judge scored it higher by `gap`.

    A ranking also keeps the reply that was sampled `first`, as a fair sample of that solver.
    """

    question_id: str
    chosen: str
    rejected: str
    gap: float = 0.0
    first: str = ""


S = TypeVar("S", bound=RankedSettings)


def prompts_of(settings: RankedSettings) -> int:
    return settings.rank.prompts


def phases_with(*pairing: Phase) -> tuple[Phase, ...]:
    """One of those that follow the solver's update must keep the table `taught`."""
    ranking = Map(
        "ranked",
        "pool",
        record=Ranked,
        uses=["solver", "judge", "rank", BEFORE],
        count=prompts_of,
        replies=lambda s: s.rank.samples,
        decoding=lambda _: SAMPLING,
    )
    uses = ["solver", "judge", "reference", "rank.prompts"]
    return (
        Update("judge", "teach", uses=uses, starts_from="reference", count=prompts_of),
        *between_checks(
            ranking, Update("solver", "prefer", "ranked", uses=["solver", "pool"]), *pairing
        ),
    )


class WithRewardModel(Judged[S]):
    """A relative says which reply is chosen, and which pairs teach the next round's judge."""

    roles: Mapping[str, Source] = {
        "solver": Trained(),
        "judge": Trained(),
        "reference": Frozen(),
        "anchor": Frozen(),
    }
    state = {"taught": Ranked}
    judge_style = "examples"  # a score leaves no room to reason first

    @property
    def supervision(self) -> str:
        return "scored by a reward model, which learns from any labelled pairs"

    @cached_property
    def prompts(self) -> dict[str, PoolEntry]:
        return {one.question_id: one for one in self.tables.pool}

    def choice(self, texts: Sequence[str], scores: Sequence[float]) -> int:
        return scores.index(max(scores))

    async def margin(self, run: Run, question: PoolEntry, pair: Ranked) -> float:
        return 0.0

    async def score(self, run: Run, question: PoolEntry, text: str) -> float:
        case = self._case(run, question, text)
        (yes,), (no,) = await gather(
            run.judge.rescore(Reply(case.prompt, (t,))) for t in case.tokens
        )
        return yes - no

    async def scores(
        self, run: Run, question: PoolEntry, replies: Sequence[Reply]
    ) -> list[float | None]:
        return await gather(self.score(run, question, one.text) for one in replies)

    async def meets(self, run: Run, question: PoolEntry, text: str, criterion: str) -> float | None:
        """It has learned one score, whatever the criterion."""
        return await self.score(run, question, text)

    async def texts(self, run: Run, question: PoolEntry, count: int) -> list[str]:
        replies = await run.solver.replies(self.solver_prompt(question.text), count, SAMPLING)
        return [self.task.read(one) or "" for one in replies]

    async def teach(self, run: Run) -> None:
        """Teaches the last round's pairs, and those that need no judge."""

        async def lesson(run: Run, pair: Ranked) -> None:
            question = self.prompts[pair.question_id]
            parts = {"margin": await self.margin(run, question, pair)}
            for text, value in ((pair.chosen, 1.0), (pair.rejected, 0.0)):
                run.reward(self._case(run, question, text), Reward(value, parts))

        earlier = (one for one in self.tables.taught if one.question_id in self.prompts)
        pairs = (*await self._first_pairs(run), *earlier)
        await run.each(lesson, (one for one in pairs if one.chosen != one.rejected))

    async def ranked(self, run: Run, question: PoolEntry) -> list[Ranked]:
        texts = [*dict.fromkeys(await self.texts(run, question, self.settings.rank.samples))]
        scores = await gather(self.score(run, question, text) for text in texts)
        best, worst = self.choice(texts, scores), scores.index(min(scores))
        gap = scores[best] - scores[worst]
        pair = Ranked(question.question_id, texts[best], texts[worst], gap, texts[0])
        return [pair] * bool(gap and pair.chosen)

    def prefer(self, run: Run, pair: Ranked) -> None:
        prompt = self.solver_prompt(self.prompts[pair.question_id].text)
        for text, value in ((pair.chosen, 1.0), (pair.rejected, 0.0)):
            run.reward(run.solver.force(prompt, text), value)

    async def _first_pairs(self, run: Run) -> list[Ranked]:
        """They are the labelled pairs, or else a prompt's own reply against another prompt's."""
        pool, most = self.tables.pool, self.settings.rank.prompts
        if labelled := [
            Ranked(one.question_id, *json.loads(one.solution)) for one in pool if one.solution
        ]:
            return labelled
        asked = run.rng.sample(pool, min(most, len(pool)))
        texts = [text for (text,) in await gather(self.texts(run, one, 1) for one in asked)]
        strays = texts[1:] + texts[:1]
        return [*map(Ranked, (one.question_id for one in asked), texts, strays)]

    def _case(self, run: Run, question: PoolEntry, text: str) -> Reply:
        """Lays a reply out for the judge, with the tokens of yes and no as `Ranking` takes them."""
        wanted = " ".join(criteria_in(question.label))
        prompt = self.judge_prompt(question.text, text, wanted)
        encode = run.judge.prompter.encode_text
        lead = (*run.judge.force(prompt, "").prompt, *encode(prompt.form[0].lead))
        words = tuple(encode(word)[0] for word in WORDS)
        return Reply(lead, words, (True, True), text=text, role="judge")
