"""Active-Zero, after jinghan1he/Active-Zero: a searcher chooses the images for VisPlay's round.

With d = 0.9 min(p, 1 - p) + 0.1, or -0.9 if the question is malformed, the challenger earns d less
its question's share. The searcher earns d less its query's and its image's shares in its category.

The paper searches by SigLIP2. Here the untrained model captions each image, and BM25 finds those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from coevo_core.config.fields import Count, Section, Text, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Training
from coevo_core.config.validation import merge
from coevo_core.corpus.indexes import BM25, best
from coevo_core.images.marks import with_image
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.curriculum import vote_decoding
from coevo_core.recipe.phases import Map, Phase, Update
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.vision.loop import pool_image, presets
from coevo_core.recipes.vision.visplay import QUICK, VisPlay, VisPlaySettings
from coevo_core.records import PoolEntry, Question, Vote
from coevo_core.sampling.protocol import GREEDY
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import Reward

MALFORMED, TOP = -0.9, 5
_ONE_LINE = (Blank(ends=("\n",)),)
_QUICK = {
    **{role: {"max_tokens": 20} for role in ("searcher", "captioner")},
    "given": {"limit": 32},
    "search": {"queries": 6},
    "train_searcher": QUICK["train_challenger"],
}


class Searching(Section):
    categories: list[Text] = setting(
        ["charts", "diagrams", "shapes", "documents", "photographs"],
        "to search in",
        shown=True,
        min_length=1,
    )
    queries: Count = setting(6000, "written per round", shown=True)


class ActiveZeroSettings(VisPlaySettings):
    searcher: Role = setting(Role(max_tokens=32), "The role that writes queries for images.")
    captioner: Role = setting(Role(max_tokens=48), "The untrained model, which describes them.")
    search: Searching = setting(Searching(), "How the round's images are found.")
    train_searcher: Training = setting(Training(batches=10, samples=4), "GRPO on their difficulty.")


@dataclass(frozen=True)
class Caption(Row):
    question_id: str
    text: str


class ActiveZero(VisPlay):
    summary = "VisPlay, with a searcher that learns to find the images on which the solver doubts."
    description = (
        "A third copy of the model first learns to search for hard images. " + VisPlay.description
    )
    source = "jinghan1he/Active-Zero"
    settings: ActiveZeroSettings
    schema = ActiveZeroSettings
    presets = presets(
        {
            "rounds": 3,
            "train_challenger": {"batches": 10},
            "train_solver": {"batches": 30, "clip_high": 0.28},
        },
        smoke=merge(QUICK, _QUICK),
    )
    roles = {"searcher": Trained(), **VisPlay.roles, "captioner": Frozen()}  # type: ignore[dict-item]

    @property
    def phases(self) -> Sequence[Phase]:  # type: ignore[override]
        uses = ["captions", "search"]
        players = ["challenger", "solver"]
        found = Map(
            "found",
            "categories",
            record=Caption,
            uses=["searcher", *uses],
            count=lambda s: s.search.queries,
        )
        challenging, writing, *others = super().phases
        return [
            Map("captions", "pool", record=Caption, uses=["captioner"], decoding=lambda _: GREEDY),
            Update(
                "searcher",
                "seek",
                "categories",
                uses=[*players, *uses],
                replies=lambda s: 2 + s.vote.samples,
            ),
            found,
            replace(challenging, uses=[*players, "found"]),
            replace(writing, uses=["found"]),
            *others,
        ]

    def captioner_prompt(self, question: str) -> Prompt:
        return Prompt("", f"{question}\nDescribe this image in one sentence.", form=_ONE_LINE)

    def searcher_prompt(self, question: str) -> Prompt:
        return Prompt("", f"Write a short search query for an image of {question}.", form=_ONE_LINE)

    def categories(self, run: Run, count: int) -> list[str]:
        return run.rng.choices(self.settings.search.categories, k=count)

    async def captions(self, run: Run, entry: PoolEntry) -> Caption:
        reply = await run.captioner.reply(self.captioner_prompt(with_image(pool_image(entry))))
        return Caption(entry.question_id, reply.text.strip())

    async def seek(self, run: Run, category: str) -> None:
        query, own = await run.searcher.reply(self.searcher_prompt(category)), self.settings
        value, caption = MALFORMED, run.rng.choice(self._top(query) or [None])
        if (
            caption
            and not (question := await self.write(run, self._images[caption.question_id])).problem
        ):
            vote = run.vote(await run.attempt(question, own.vote.samples, vote_decoding(own)))
            value = self.worth(question, vote, {})
        queries = await run.barrier(self._shares_within, (category, query.text))
        images = await run.barrier(self._shares_within, (category, caption and caption.text))
        run.reward(query, value - queries - images, query_share=queries, image_share=images)

    async def found(self, run: Run, category: str) -> list[Caption]:
        return self._top(await run.searcher.reply(self.searcher_prompt(category)))

    def requests(self, run: Run, count: int) -> list[Any]:
        """If no query found anything, any image will do."""
        ids = [one.question_id for one in self.tables.found if one.question_id in self._images]
        entries = [self._images[one] for one in dict.fromkeys(ids)] or self.tables.pool
        return self.tables.draw("found", entries, count, run.rng)

    def worth(self, question: Question, vote: Vote, parts: dict[str, float]) -> float:
        return 0.9 * super().worth(question, vote, parts) + 0.1

    def challenger_reward(self, question: Question, vote: Vote | None, share: float) -> Reward:
        reward = super().challenger_reward(question, vote, share)
        return (
            replace(reward, value=MALFORMED - reward.parts["repetition"])
            if reward.problem
            else reward
        )

    def _top(self, query: Reply) -> list[Caption]:
        captions, index = self._index
        return [captions[number] for number in best(index.scores(query.text), TOP)]

    def _shares_within(self, pairs: Sequence[tuple[str, str | None]]) -> list[float]:
        kinds = dict.fromkeys(kind for kind, _ in pairs)
        shares = {
            own: iter(self.shares([text for kind, text in pairs if kind == own])) for own in kinds
        }
        return [next(shares[kind]) for kind, _ in pairs]

    @cached_property
    def _images(self) -> dict[str, PoolEntry]:
        return {entry.question_id: entry for entry in self.tables.pool}

    @cached_property
    def _index(self) -> tuple[list[Caption], BM25]:
        captions = [one for one in self.tables.captions if one.question_id in self._images]
        return captions, BM25([one.text for one in captions])
