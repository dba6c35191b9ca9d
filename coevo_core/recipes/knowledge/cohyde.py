"""CoHyDE (arXiv 2605.29271): a query rewriter and an encoder train in turns.

The solver rewrites a request as an imagined entry, and the encoder searches with that. The encoder
trains by InfoNCE. The solver imitates entries in round 1, and then trains by DPO on its best
rewrite against its worst, by NDCG@5 under the new encoder.

Only the abstract was available, so every constant is ours. The paper has matched queries, and here
the untrained model writes them. The encoder also learns the requests as they are.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from coevo_core.config.corpus import Catalogue, CorpusSettings, Reader, Retrieval
from coevo_core.config.curriculum import Generation
from coevo_core.config.evaluation import Evaluation
from coevo_core.config.fields import GroupSize, Section, Share, Text, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Contrast, Decoding, Imitation, Preference
from coevo_core.config.validation import Values
from coevo_core.conversations import MARK
from coevo_core.corpus.library import Library
from coevo_core.grading.questions import MIN_WORDS, Parsed, text_key, words
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.base import Way
from coevo_core.recipe.curriculum import Filter, Generate, Solve, Verify
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import DECAYING, SMALL_FIT
from coevo_core.recipe.roles import Encoder, Frozen, Trained
from coevo_core.recipe.run import Run, Written
from coevo_core.recipes.documents.reading import FromDocuments
from coevo_core.records import Attempt, Decision, Passage, Question, Vote
from coevo_core.sampling.reply import Reply
from coevo_core.task.search import EXAMPLES, RANKED, Search, ndcg, rewrite_in
from coevo_core.training.rollouts import Reward

_RATE: Values = {"learning_rate": 1e-4, "warmup_steps": 5, "schedule": "linear"}
# Left to itself, a small model starts most requests alike.
OPENINGS: tuple[str, ...] = (
    "Can you",
    "Could you help me",
    "How",
    "I need",
    "I want to",
    "I'm looking for",
)
OPENINGS += ("Is there", "My", "Please", "What", "Where can I", "Which")


class Rewriting(Section):
    weight: Share = setting(0.3, "of the rewrite in a search, beside the request", shown=True)


class Rewards(Section):
    rewrites: GroupSize = setting(4, "of a request, for a best and a worst", shown=True)


class CoHydeSettings(CorpusSettings):
    task: Text | None = setting("search", "it runs on no other", shown=True)
    corpus: Catalogue = setting(Catalogue(held_out=0), "The entries or the documents to find.")
    retrieval: Retrieval = setting(Retrieval(method="dense"), "The encoder is embeddings.model.")
    challenger: Reader = setting(Reader(max_tokens=128), "The base model, which writes requests.")
    solver: Role = setting(Role(max_tokens=128), "The role that rewrites a request.")
    rewrite: Rewriting = setting(Rewriting(), "How a search uses that.")
    generate: Generation = setting(Generation(questions=20_000), "Requests for the entries.")
    reward: Rewards = setting(Rewards(), "How the solver's rewrites are compared.")
    train_encoder: Contrast = setting(
        Contrast(steps=600, examples=64, **_RATE), "InfoNCE on the requests and their rewrites."
    )
    train_solver: Imitation = setting(  # type: ignore[assignment]
        Imitation(steps=100, examples=32, learning_rate=1e-5), "SFT on the entries, in round 1."
    )
    train_solver_dpo: Preference = setting(
        Preference(steps=100, examples=32), "DPO on its rewrites, in later rounds."
    )
    eval: Evaluation = setting(
        Evaluation(datasets=[], validation=[], samples=0, metric="ndcg"),
        "Held-out requests, scored after every round.",
    )


def request_prompt(style: str, entry: str, opening: str = "") -> Prompt:
    system = (
        "Write one thing that a person might ask for, which this entry would serve. Use everyday "
        "words and a detail of their own, and do not name the entry."
    )
    if style == "paper":
        return Prompt(system, entry)
    return Prompt(system, entry, EXAMPLES, (Blank(opening, ("\n",)),))


def best_against_worst(rewards: Sequence[float]) -> list[float]:
    """Makes DPO's one pair of a group, or none at a tie."""
    best, worst = rewards.index(max(rewards)), rewards.index(min(rewards))
    return [float((number == best) - (number == worst)) for number in range(len(rewards))]


class CoHyde(FromDocuments[CoHydeSettings]):
    summary = "For search: an encoder and a query rewriter learn your catalogue in turns."
    description = (
        "The model writes requests for each entry. An encoder, which turns texts into vectors, "
        "learns to find each request's entry. The model learns to rewrite a request as the entry "
        "that it asks for, and a search uses both."
    )
    source = "arXiv 2605.29271"
    evidence = "gained over 4 points of NDCG@5 on ToolE, with three seeds"
    schema = CoHydeSettings
    task: Search
    presets = {
        "smoke": {
            "challenger": {"max_tokens": 32, "passage_tokens": 128},
            "solver": {"max_tokens": 32},
            "generate": {"questions": 24},
            "train_encoder": {"steps": 2, "examples": 8, "warmup_steps": 0},
            "train_solver": {**SMALL_FIT, "steps": 2, "examples": 4},
            "train_solver_dpo": {**SMALL_FIT, "steps": 2, "examples": 4},
        },
        "learn": {
            "challenger": {"max_tokens": 40, "passage_tokens": 128},
            "solver": {"max_tokens": 40},
            "generate": {"questions": 2400},
            "train_encoder": {"steps": 75, "examples": 48},
            "train_solver": {**DECAYING, "steps": 20, "examples": 12},
            "train_solver_dpo": {**SMALL_FIT, "steps": 20, "examples": 8},
        },
        "paper": {
            "rounds": 4,
            "model": {"name": "Qwen/Qwen2.5-1.5B-Instruct"},
            "eval": {"datasets": [], "validation": [], "samples": 0},
        },
    }
    needs = ("passages", "entries", "embeddings")
    roles = {"challenger": Frozen(), "encoder": Encoder(), "solver": Trained()}
    answer_uses = ("rewrite",)
    phases = (
        Generate("write", over="passages"),
        Solve("rewritten", decoding=lambda _: Decoding(0), replies=lambda _: 1),
        Verify("verify"),
        Filter("select"),
        Update(
            "encoder", "pair", over="curriculum", uses=["encoder", "attempts"], replies=lambda _: 0
        ),
        Update(
            "solver", "practise", over="curriculum", uses=["solver", "rewrite", "train_solver_dpo"]
        ),
    )

    def challenger_prompt(self, passage: str) -> Prompt:
        return request_prompt(self.task.style, passage)

    def training(self, role: str) -> Any:
        is_dpo = role == "solver" and self.round > 1
        return self.settings.train_solver_dpo if is_dpo else super().training(role)

    def ways(self) -> Sequence[Way]:
        return [
            Way("the encoder alone", self.solver_prompt, self._by_encoder),
            Way("a search by words (BM25)", self.solver_prompt, self._by_words),
        ]

    async def answer(self, run: Run, prompt: Prompt) -> Reply:
        reply = await run.solver.reply(prompt) if self.settings.rewrite.weight else Reply(())
        return self.task.with_ranking(reply, self._ranking(prompt.user, reply, held_out=True))

    async def write(self, run: Run, passage: Passage) -> Written:
        def parse(reply: Reply) -> Parsed:
            text = rewrite_in(reply).replace(MARK, "")
            faults = {
                "too_short": len(words(text)) < MIN_WORDS,
                "copied_from_prompt": text_key(text) in text_key(str(prompt.turns())),
            }
            return Parsed(text, passage.source, next(filter(faults.get, faults), None))

        opening = run.rng.choice(OPENINGS) * (run.rng.random() < 0.5)
        prompt = request_prompt(self.task.style, self.passage(run, passage), opening)
        return await run.ask("challenger", prompt, passage, parse=parse)

    async def rewritten(self, run: Run, request: Question) -> None:
        """The encoder's warm start in round 1 has no rewrites."""
        await run.attempt(request, int(self.round > 1))

    def verify(self, run: Run, request: Question, attempts: Sequence[Attempt]) -> Vote:
        ranking = self.tables.library.rank({rewrite_in(attempts[0]): 1.0}, RANKED)
        return run.success(attempts, ndcg(ranking, [request.label or ""]), request.label)

    def select(self, run: Run, requests: Sequence[Question], votes: Mapping[str, Vote]) -> None:
        kept = set[str]()
        for one in requests:
            reason = "duplicate" if (key := text_key(one.text)) in kept else None
            if run.decide(one, reason, one.label, votes.get(one.question_id)):
                kept.add(key)

    def pair(self, run: Run, request: Decision) -> None:
        run.pair(request.text, request.passage_id or "")
        if rewrite := self._rewrites.get(request.question_id):
            run.pair(rewrite, request.passage_id or "", rewritten=1)

    async def practise(self, run: Run, request: Decision) -> None:
        prompt = self.solver_prompt(request.text)
        if self.round == 1:
            entry = " ".join(self._passages[request.passage_id or ""].text.split())
            text = run.solver.prompter.clip(entry, self.settings.solver.max_tokens - 1)
            return run.reward(run.solver.force(prompt, text), Reward(1.0, label=request.label))
        replies = await run.solver.replies(prompt, self.settings.reward.rewrites)
        scores = [ndcg(self._ranking(request.text, one), [request.label or ""]) for one in replies]
        for reply, score, standing in zip(replies, scores, best_against_worst(scores), strict=True):
            run.reward(reply, Reward(score, label=request.label, weight=abs(standing)))

    def _ranking(self, request: str, reply: Reply, held_out: bool = False) -> list[str]:
        share, rewrite = self.settings.rewrite.weight, rewrite_in(reply)
        queries = (
            {request: 1.0} if rewrite in ("", request) else {request: 1 - share, rewrite: share}
        )
        return self.tables.library.rank(queries, RANKED, held_out)

    async def _by_encoder(self, run: Run, prompt: Prompt) -> Reply:
        return self._searched(self.tables.library, prompt)

    async def _by_words(self, run: Run, prompt: Prompt) -> Reply:
        return self._searched(self._words, prompt)

    def _searched(self, library: Library, prompt: Prompt) -> Reply:
        return self.task.with_ranking(Reply(()), library.rank({prompt.user: 1.0}, RANKED, True))

    @cached_property
    def _words(self) -> Library:
        return Library(self.tables.library.passages)

    @cached_property
    def _rewrites(self) -> dict[str, str]:
        return {one.question_id: rewrite_in(one) for one in self.tables.attempts}
