"""Self-Evolution (Zero-Pointer/Self-Evolution): SFT on its own questions, without their passages.

The model writes a question on a passage, and answers it with the passage in view. Later rounds
replay the earlier pairs of the highest difficulty, which under the untrained model is

    mean token loss of the answer given the question / that of the answer alone.

Our answers are a few words, and one that is not from the passage is dropped. With
`generate.answers_first`, a phrase of the passage is picked and its question is written.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from coevo_core.config.corpus import Reader
from coevo_core.config.curriculum import Generation
from coevo_core.config.fields import Section, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Decoding
from coevo_core.corpus.facts import Fact, facts_in, grounded_share
from coevo_core.grading.questions import text_key
from coevo_core.grading.short_answers import find_short, occurs_in, overlap
from coevo_core.progress import log
from coevo_core.prompting import Prompt
from coevo_core.recipe.curriculum import Filter, Generate, Solve, Verify
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import DECAYING, SMALL_FIT
from coevo_core.recipe.roles import Frozen, Shared, Trained
from coevo_core.recipe.run import Run, Written
from coevo_core.recipe.tables import Row
from coevo_core.recipes.knowledge.closed_book import Lesson
from coevo_core.recipes.knowledge.passages import (
    ON_CLOZE,
    FromPassages,
    PassageSettings,
    question_prompt,
)
from coevo_core.records import Attempt, Decision, Passage, Question, Vote
from coevo_core.scheduler import gather
from coevo_core.task.documents import answer_prompt

GROUNDED = 0.5  # of an answer's content words are in its passage
CONFIRMED = 0.5  # in F1, between the picked phrase and the answer that was read


class Asking(Generation):
    answers_first: bool = setting(True, "pick a phrase, and write its question", shown=True)


class Replay(Section):
    replayed: int = setting(2000, "of the most difficult earlier pairs", shown=True, ge=0)


class Practice(Section):
    readings: int = setting(1, "times that each passage is itself a lesson", shown=True, ge=0)


class SelfEvolutionSettings(PassageSettings):
    challenger: Reader = setting(Reader(max_tokens=256), "The solver's weights, which ask.")
    reference: Role = setting(Role(max_tokens=64), "The untrained model, which rates difficulty.")
    generate: Asking = setting(Asking(temperature=0.5), "Questions on the passages.")
    filter: Replay = setting(Replay(), "What joins the new pairs.")
    practice: Practice = setting(Practice(), "What else the solver learns.")


@dataclass(frozen=True)
class Pair(Row):
    question_id: str
    text: str
    label: str
    passage_id: str
    difficulty: float | None = None


def difficulty(given: Sequence[float], alone: Sequence[float]) -> float:
    """Takes an answer's log-probabilities with its question and without. An undefined one is 1."""
    return fmean(given) / fmean(alone) if given and any(alone) else 1.0


class SelfEvolution(FromPassages[SelfEvolutionSettings]):
    summary = "It asks and answers questions on your documents, then learns them without the text."
    description = (
        "The model writes questions on each passage, and answers them with the passage in view. It "
        "then learns to give those answers with the passage taken away."
    )
    source = "Zero-Pointer/Self-Evolution"
    evidence = "gained over 11 points of F1 on SQuAD's questions, closed book, with three seeds"
    schema = SelfEvolutionSettings
    presets = {
        "smoke": {
            "challenger": {"max_tokens": 32},
            "solver": {"max_tokens": 56},
            "generate": {"questions": 24},
            "rehearsal": {"prompts": 2},
            "train_solver": {**SMALL_FIT, "steps": 2, "examples": 4},
            **ON_CLOZE,
        },
        "learn": {
            "challenger": {"max_tokens": 32},
            "solver": {"max_tokens": 80},
            "generate": {"questions": 800, "temperature": 0.8},
            "train_solver": {**DECAYING, "steps": 80, "examples": 16},
            **ON_CLOZE,
        },
        "gpu": {
            "rounds": 1,
            "generate": {"answers_first": True},
            "practice": {"readings": 1},
            "train_solver": {"learning_rate": 1e-4},  # as `seal` has, since this is its only round
        },
        "paper": {
            "rounds": 8,
            "model": {"name": "Qwen/Qwen1.5-7B-Chat"},
            "tuning": {"method": "lora"},
            "generate": {"questions": 4000, "answers_first": False},
            "practice": {"readings": 0},
            "train_solver": {"steps": 375, "examples": 16, "learning_rate": 1e-6},
            "eval": {**ON_CLOZE["eval"], "validation": []},
        },
    }
    roles = {"challenger": Shared(), "solver": Trained(), "reference": Frozen()}
    state = {"pairs": Pair}
    phases = (
        Generate("write", over="facts"),
        Solve("read", uses=["challenger"], decoding=lambda _: Decoding(0), replies=lambda _: 1),
        Verify("verify"),
        Filter("select", uses=["reference"], keeps=["pairs"]),
        Update("solver", "study", over="lessons", uses=["solver", "curriculum", "practice"]),
    )

    def sizes(self) -> Mapping[str, float]:
        return self.sizes_for("generate.questions", self.characters / 24, examples=1.6)

    def challenger_prompt(self, passage: str) -> Prompt:
        fact = Fact(passage, "<a phrase>") if self.settings.generate.answers_first else None
        return question_prompt(self.task.style, "<the title>", passage, fact)

    def longest_solver_prompt(self, question: str, passage: str) -> Prompt:
        return answer_prompt(self.task.style, question, passage)

    def facts(self, run: Run, count: int) -> list[tuple[Passage, Fact | None]]:
        """No phrase of a passage comes again until all its others have come."""
        waiting, drawn = defaultdict[str, list[Fact]](list), []
        for passage in run.draw("passages", count):
            if not (left := waiting[passage.passage_id]) and self.settings.generate.answers_first:
                left += run.rng.sample(found := facts_in(passage.text), len(found))
            drawn.append((passage, left.pop() if left else None))
        return drawn

    async def write(self, run: Run, about: tuple[Passage, Fact | None]) -> Written:
        return await self.ask_about(run, "challenger", *about)

    async def read(self, run: Run, question: Question) -> None:
        prompt = answer_prompt(self.task.style, question.text, self.passage(run, question))
        await run.attempt(question, 1, prompt=prompt)

    def verify(self, run: Run, question: Question, attempts: Sequence[Attempt]) -> Vote:
        """The label is the picked phrase if the answer comes close to it, and else the answer."""
        answer = None if attempts[0].truncated else find_short(attempts[0].text)
        agreement = overlap(answer, question.label)["f1"] if question.label else 1.0
        is_confirmed = question.label and agreement >= CONFIRMED
        return run.success(attempts, agreement, question.label if is_confirmed else answer)

    async def select(
        self, run: Run, questions: Sequence[Question], votes: Mapping[str, Vote]
    ) -> None:
        replayed = await self._hardest(run)
        kept = {text_key(pair.text) for pair in replayed}
        for pair in replayed:
            said = (pair.text, pair.label, None, None, pair.passage_id)
            run.record("curriculum", Decision(self.round, pair.question_id, True, "kept", *said))
        for question in questions:
            vote, key = votes.get(question.question_id), text_key(question.text)
            label, id_ = (vote and vote.label) or "", question.passage_id or ""
            reason = "duplicate" if key in kept else self._fault(question, label)
            if run.decide(question, reason, label or None, vote):
                kept.add(key)
                run.add("pairs", Pair(question.question_id, question.text, label, id_))
        if len(kept) < len(self.tables.passages):
            log.warning("there are fewer questions than passages; raise generate.questions")

    def from_source(self) -> Sequence[Lesson]:
        readings = [self.reading(one.passage_id, one.text) for one in self.tables.passages]
        return [*super().from_source(), *readings * self.settings.practice.readings]

    def _fault(self, question: Question, label: str) -> str | None:
        faults = {
            "no_answer": not label,
            "answer_in_question": occurs_in(label, question.text),
            "off_passage": grounded_share(label, self._passages[question.passage_id or ""].text)
            < GROUNDED,
        }
        return next(filter(faults.get, faults), None)

    async def _hardest(self, run: Run) -> list[Pair]:
        """Rates each earlier pair once. A test set may have grown since it was written."""
        pairs, count = self.tables.pairs, self.settings.filter.replayed
        if count:
            pairs[:] = await gather(self._rated(run, pair) for pair in pairs)
        leaks = self.tables.leaks([pair.text for pair in pairs])
        usable = (pair for pair, is_leak in zip(pairs, leaks, strict=True) if not is_leak)
        return sorted(usable, key=lambda pair: -(pair.difficulty or 0))[:count]

    async def _rated(self, run: Run, pair: Pair) -> Pair:
        if pair.difficulty is not None:
            return pair
        prompts = map(self.solver_prompt, (pair.text, ""))
        given, alone = await gather(run.reference.score(one, pair.label) for one in prompts)
        return replace(pair, difficulty=difficulty(given, alone))
