"""SEAL (arXiv 2506.10943): the model writes notes on a passage, and learns them as plain text.

With several `reward.candidates`, the writer first learns which notes teach best. A candidate earns
the mean F1 of throwaway copies of the solver that trained on it, and the best one is imitated.
The untrained model writes those questions, where the paper has people's and a judge.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

from coevo_core.config.fields import Count, Section, Temperature, TopP, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Decoding, Imitation
from coevo_core.corpus.facts import facts_in
from coevo_core.grading.short_answers import find_short, overlap
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Prompt
from coevo_core.recipe.phases import Map, Phase, Update
from coevo_core.recipe.presets import DECAYING, SMALL_FIT
from coevo_core.recipe.roles import Frozen, Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.knowledge.closed_book import Lesson, Reading
from coevo_core.recipes.knowledge.passages import (
    ON_CLOZE,
    FromPassages,
    PassageSettings,
    question_prompt,
)
from coevo_core.records import Passage, Question
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward

REQUESTS = {
    "rewrites": "Say each fact of the passage again in other words, one to a line.",
    "implications": "List what follows from the passage, one statement to a line.",
}
_PASSAGE = "The Suez Canal took ten years to dig. It opened in 1869 and is 193 kilometres long."
_NOTES = (
    "Digging the Suez Canal lasted a decade.\nThe year in which the Suez Canal opened was 1869.\n"
    "The length of the Suez Canal is 193 kilometres."
)


class Notes(Section):
    count: int = setting(4000, "written per round; 0 learns the passages alone", shown=True, ge=0)
    kind: Literal["rewrites", "implications"] = setting("rewrites", "or implications", shown=True)
    temperature: Temperature = setting(1.0, "of their writer")
    top_p: TopP = setting(0.95, "of their writer")


class Auditions(Section):
    candidates: Count = setting(1, "notes tried on a passage; 1 trains no writer", shown=True)
    passages: Count = setting(50, "that are tried in a round")
    questions: Count = setting(5, "on each of them")
    trials: Count = setting(3, "throwaway updates on each candidate")
    epochs: Count = setting(10, "of such an update")
    learning_rate: float = setting(1e-3, "of such an update", gt=0, le=1)


class SealSettings(PassageSettings):
    examiner: Role = setting(Role(max_tokens=64), "The untrained model, which asks in a trial.")
    notes: Notes = setting(Notes(), "What the challenger writes on the passages.")
    reward: Auditions = setting(Auditions(), "How the challenger learns to write better notes.")
    train_challenger: Imitation = setting(
        Imitation(steps=10, examples=10, learning_rate=3e-4, top_p=0.95), "SFT on the best notes."
    )


@dataclass(frozen=True)
class Note(Row):
    passage_id: str
    text: str


def best_only(rewards: Sequence[float]) -> list[float]:
    """Imitates the first of the best candidates, and none if they are all alike."""
    best = rewards.index(max(rewards)) if min(rewards) < max(rewards) else None
    return [float(number == best) for number in range(len(rewards))]


class Seal(FromPassages[SealSettings]):
    summary = "It writes notes on your documents, and learns them beside the documents themselves."
    description = (
        "The model restates each passage in notes of its own. It then trains on the notes and the "
        "passages as plain text, and is tested without them."
    )
    source = "arXiv 2506.10943"
    evidence = "gained over 10 points of F1 on SQuAD's questions, closed book, with one seed"
    schema = SealSettings
    presets = {
        "smoke": {
            "challenger": {"max_tokens": 56},
            "solver": {"max_tokens": 56},
            "notes": {"count": 8},
            "rehearsal": {"prompts": 2},
            "train_solver": {**SMALL_FIT, "steps": 2, "examples": 4},
            **ON_CLOZE,
        },
        "learn": {
            "corpus": {"passage_characters": 500},
            "challenger": {"max_tokens": 128},
            "solver": {"max_tokens": 80},
            "notes": {"count": 300, "temperature": 0.8},
            "train_solver": {**DECAYING, "steps": 150, "examples": 16},
            **ON_CLOZE,
        },
        "gpu": {"rounds": 1, "notes": {"kind": "rewrites"}, "reward": {"candidates": 1}},
        "paper": {
            "rounds": 2,
            "model": {"name": "Qwen/Qwen2.5-7B"},
            "tuning": {"method": "lora", "rank": 32, "alpha": 64.0},
            "notes": {"kind": "implications"},
            "reward": {"candidates": 5},
            "eval": {**ON_CLOZE["eval"], "validation": []},
        },
    }

    @cached_property
    def needs(self) -> Sequence[str]:  # type: ignore[override]
        return (*FromPassages.needs, *["trials"] * self._auditions)

    @property
    def roles(self) -> Mapping[str, Source]:  # type: ignore[override]
        if self._auditions:
            return {"challenger": Trained(), "examiner": Frozen(), "solver": Trained()}
        return {"challenger": Frozen(), "solver": Trained()}

    @property
    def phases(self) -> Sequence[Phase]:  # type: ignore[override]
        audition = Update(
            "challenger",
            "audition",
            "passages",
            uses=["notes.kind"],
            rule=best_only,
            count=lambda s: s.reward.passages,
            replies=lambda s: s.reward.candidates * (1 + s.reward.trials * s.reward.questions),
        )
        notes = Map(
            "take_notes",
            "passages",
            name="notes",
            record=Note,
            uses=["challenger"],
            count=lambda s: s.notes.count,
            decoding=lambda s: Decoding(s.notes.temperature, s.notes.top_p),
        )
        study = Update("solver", "study", "lessons", uses=["solver", "notes"])
        return (*[audition] * self._auditions, notes, study)

    def sizes(self) -> Mapping[str, float]:
        return self.sizes_for("notes.count", self.characters / 64, examples=8)

    def challenger_prompt(self, passage: str) -> Prompt:
        examples = ((_PASSAGE, _NOTES),) if self.task.style == "examples" else ()
        return Prompt(REQUESTS[self.settings.notes.kind], passage, examples)

    def examiner_prompt(self, passage: str) -> Prompt:
        return question_prompt(self.task.style, "<the title>", passage, None)

    async def take_notes(self, run: Run, passage: Passage) -> Note:
        reply = await run.challenger.reply(self.challenger_prompt(self.passage(run, passage)))
        return Note(passage.passage_id, _whole_lines(reply))

    async def audition(self, run: Run, passage: Passage) -> None:
        own, facts = self.settings.reward, facts_in(passage.text)
        facts = run.rng.sample(facts, min(own.questions, len(facts)))
        written = await gather(self.ask_about(run, "examiner", passage, one) for one in facts)
        if not (questions := [one for one in written if not one.problem]):
            return
        prompt = self.challenger_prompt(self.passage(run, passage))
        for reply in await run.challenger.replies(prompt, own.candidates):
            readings = self._readings([passage], [Note(passage.passage_id, _whole_lines(reply))])
            scores = await gather(self._recall(run, readings, questions) for _ in range(own.trials))
            run.reward(reply, Reward(fmean(scores)))

    def from_source(self) -> Sequence[Lesson]:
        return self._readings(self.tables.passages, self.tables.notes)

    def _readings(self, passages: Sequence[Passage], notes: Sequence[Note]) -> list[Reading]:
        texts = [(one.passage_id, one.text) for one in passages]
        texts += [(one.passage_id, line) for one in notes for line in one.text.splitlines()]
        return [self.reading(*pair) for pair in dict.fromkeys(texts)]

    async def _recall(
        self, run: Run, readings: Sequence[Reading], questions: Sequence[Question]
    ) -> float:
        own, prompts = self.settings.reward, [self.solver_prompt(one.text) for one in questions]
        lessons = [run.solver.document(one.title, one.text) for one in readings]
        replies = await run.trials.replies(lessons, prompts, own.epochs, own.learning_rate)
        pairs = zip(replies, questions, strict=True)
        return fmean(overlap(find_short(one.text), q.label or "")["f1"] for one, q in pairs)

    @property
    def _auditions(self) -> bool:
        return bool(self.settings.reward.candidates > 1)


def _whole_lines(reply: Reply) -> str:
    lines = after_thinking(reply.text).split("\n")[: -1 if reply.truncated else None]
    return "\n".join(filter(None, (line.lstrip("-*• ").strip() for line in lines)))
