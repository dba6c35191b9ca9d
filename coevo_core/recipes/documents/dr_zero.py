"""Dr. Zero (arXiv 2601.07055): one role searches to build a question, the other to answer it.

challenger  format / 2 + (n - k) / (n - 1), if k of n tries are right and 0 < k < n
solver      1 for the challenger's answer

The challenger trains by HRPO: it writes one question a prompt, and those of equal hops are a group.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Annotated

from pydantic import Field

from coevo_core.config.corpus import CorpusSettings, Reader
from coevo_core.config.curriculum import Measuring
from coevo_core.config.fields import Count, GroupSize, Section, setting
from coevo_core.config.parts import ToolUse
from coevo_core.config.training import OneRollout, Training
from coevo_core.grading.questions import CLOSE, OPEN
from coevo_core.grading.short_answers import occurs_in, overlap, plain_words
from coevo_core.prompting import Prompt
from coevo_core.recipe.curriculum import Filter, Verify, by_checker
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SMALL_UPDATE
from coevo_core.recipe.run import Run, Sampled, Written
from coevo_core.recipes.documents import ahead
from coevo_core.recipes.documents.reading import SEARCHING, FromDocuments
from coevo_core.recipes.documents.turns import read_turns
from coevo_core.records import Decision, Passage, Question, Vote
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.documents import EXAMPLES, answer_prompt, searching
from coevo_core.tools import Toolbox
from coevo_core.training.rollouts import EPSILON, Reward, advantages

UPDATE = {"batches": 50, "prompts": 256, "prompts_per_update": None, "kl": 0.0}
UPDATE |= {"max_grad_norm": 0.1, "clip_high": 0.2}
# A small challenger asks only the kinds of question that it has seen.
_MORE_KINDS = (
    (
        "In 1928 Alexander Fleming noticed that a mould had killed the bacteria in a dish.",
        "Who noticed in 1928 that a mould had killed bacteria?",
        "Alexander Fleming",
    ),
    (
        "The human heart has four chambers, and its valves keep blood from flowing backwards.",
        "How many chambers does the human heart have?",
        "four",
    ),
    (
        "Many farms of Oklahoma were given up after years of drought, and their owners went west.",
        "What made the owners of Oklahoma's farms give them up?",
        "years of drought",
    ),
)
Brief = tuple[Passage, int]  # and the hops that the question should take


class Rewards(Section):
    attempts: GroupSize = setting(5, "solver replies behind a question's difficulty", shown=True)
    hops: list[Annotated[int, Field(ge=1)]] = setting(
        [4, 3, 2, 1], "the odds of a question of one hop, of two, and so on", min_length=1
    )
    partial: bool = setting(False, "pay the solver its answer's F1, and not only a right answer")


class Choice(Section):
    proposals: Count = setting(5, "for a passage, of which the best formed is kept", shown=True)
    grounded: bool = setting(False, "drop a question unless its answer is in what its writer read")


class DrZeroSettings(ahead.AheadSettings, CorpusSettings):
    challenger: Reader = setting(Reader(passage_tokens=256), "The role that builds questions.")
    tools: ToolUse = setting(ToolUse(turns=4), "The searches within one reply.")
    reward: Rewards = setting(Rewards(), "What the roles are asked and rewarded for.")
    filter: Choice = setting(Choice(), "The solver's questions.")
    train_challenger: OneRollout = setting(
        OneRollout.model_validate(UPDATE), "HRPO against the frozen solver."
    )
    train_solver: Training = setting(
        Training.model_validate(UPDATE), "GRPO on the challenger's answers."
    )
    solve: Measuring = setting(Measuring(), "It changes no decision.")


def chain_prompt(style: str, passage: str, hops: int, toolbox: Toolbox) -> Prompt:
    """Asks for a question that takes that many steps, of which all but the first are searches."""

    def request(text: str, count: int) -> str:
        return f"Passage: {text}\n\nSearches: {count - 1}"

    def ending(question: str, answer: str) -> str:
        picked = f"<reasoning>Answer: {answer}</reasoning>"
        return f"{picked}\n{OPEN}\n{question}\n{CLOSE}\n\\boxed{{{answer}}}"

    if style == "paper":
        return Prompt(
            "Pick something that the passage names, and follow a chain of facts from it with "
            "exactly as many searches as you are told. Begin each turn by reasoning, between "
            "<reasoning> and </reasoning>. Then write a question that names only the chain's first "
            f"link, and whose one short answer is its last. Put it between {OPEN} and {CLOSE}, and "
            "the answer in \\boxed{}.",
            request(passage, hops),
            toolbox=toolbox,
        )
    river, *others = EXAMPLES
    looked_up = "<reasoning>I look up Vienna.</reasoning>\n" + searching(
        "Vienna", "Vienna is the capital of Austria."
    )
    chained = ending("Which country's capital lies on the Danube?", "Austria")
    single = (*((one.passage, one.question, one.answer) for one in others), *_MORE_KINDS)
    examples = (
        (request(river.passage, 2), looked_up + chained),
        *((request(text, 1), ending(*asked)) for text, *asked in single),
    )
    system = "You write a question on a passage, and its short answer."
    return Prompt(system, request(passage, hops), examples, toolbox=toolbox)


def format_score(reply: Reply, question: Question, passage: str, hops: int) -> float:
    if question.problem:
        return 0.0
    turns, answer = read_turns(reply.text, reply.tool_calls), question.label or ""
    searched = turns.searches and not turns.slips
    tool = 1.0 if hops == 1 else min((1 + turns.searches) / hops, 1) if searched else 0.0
    brevity = 1.0 if len(answer.split()) <= 5 else 0.5 if len(answer.split()) <= 10 else 0.0
    was_read = occurs_in(answer, f"{passage} {turns.found}")
    is_allowed = was_read or plain_words(answer) in (["yes"], ["no"])
    return fmean([1, turns.reasoned, tool, brevity * is_allowed])


def difficulty(right: int, tries: int) -> float:
    return (tries - right) / (tries - 1) if right else 0.0


def hop_relative(rewards: Sequence[float]) -> list[float]:
    """In HRPO's rule, a group of one has a mean of 0 and a deviation of 1."""
    return advantages(rewards) if len(rewards) > 1 else [rewards[0] / (1 + EPSILON)]


class DrZero(FromDocuments[DrZeroSettings]):
    summary = "Both roles search your documents: one to build questions, one to answer them."
    description = (
        "One copy of the model, the challenger, searches the documents to write questions with "
        "answers. A second copy, the solver, searches them too, and is rewarded for finding those "
        "answers."
    )
    source = "arXiv 2601.07055"
    evidence = "raised F1 on a CPU with one seed, clearly only on a second, larger test"
    schema = DrZeroSettings
    presets = {
        "smoke": {
            **SEARCHING,
            "challenger": {"max_tokens": 72, "passage_tokens": 128},
            "solver": {"max_tokens": 32},
            "reward": {"attempts": 3, "hops": [4, 1]},
            "filter": {"proposals": 2},
            "generate": {"questions": 12},
            "train_challenger": {**SMALL_UPDATE, "prompts": 8},
            "train_solver": {**SMALL_UPDATE, "prompts": 6, "samples": 4},
        },
        "learn": {
            **SEARCHING,
            "model": {"name": "HuggingFaceTB/SmolLM2-360M-Instruct"},
            "corpus": {"passage_characters": 300},
            "challenger": {"max_tokens": 64, "passage_tokens": 96},
            "solver": {"max_tokens": 40},
            "tools": {"turns": 1, "result_tokens": 96},
            "reward": {"attempts": 3, "hops": [1], "partial": True},
            "filter": {"proposals": 1, "grounded": True},
            "generate": {"questions": 320},
            "train_challenger": {**SMALL_UPDATE, "prompts": 8},
            "train_solver": {
                **SMALL_UPDATE,
                "batches": 5,
                "prompts": 32,
                "samples": 5,
                "prompts_per_update": 8,
                "learning_rate": 3e-4,
            },
            "eval": {**SEARCHING["eval"], "limit": 200, "samples": 0, "validation": []},
            "compute": {"train_batch": 4},
        },
        "paper": {
            "model": {"name": "Qwen/Qwen2.5-3B-Instruct"},
            "eval": {
                "validation": [],
                "answers": "text",
                "datasets": ["corpus_cloze"],
                "context": "search",
            },
        },
    }
    phases = (
        Update(
            "challenger",
            "challenge",
            "briefs",
            rule=hop_relative,
            replies=lambda s: 1 + s.reward.attempts,
        ),
        ahead.generate(
            "write", "briefs", ["filter.proposals"], replies=lambda s: s.filter.proposals
        ),
        ahead.solve("solve"),
        Verify(by_checker),
        Filter("select"),
        Update("solver", "practise", over="curriculum", uses=["solver"]),
    )

    def challenger_prompt(self, passage: str, hops: int = 1) -> Prompt:
        return chain_prompt(self.task.style, passage, hops, self.toolbox)

    def solver_prompt(self, question: str) -> Prompt:
        return answer_prompt(self.task.style, question, toolbox=self.toolbox)

    def briefs(self, run: Run, count: int) -> list[Brief]:
        odds = self.settings.reward.hops
        hops = run.rng.choices(range(1, len(odds) + 1), odds, k=count)
        return [*zip(run.draw("passages", count), hops, strict=True)]

    async def propose(self, run: Run, passage: Passage, hops: int) -> Written:
        """The question's `measures` have its format, and whether its writer read its answer."""
        prompt = self.challenger_prompt(text := self.passage(run, passage), hops)
        question = await run.ask("challenger", prompt, passage, needs_answer=True)
        answer = question.label or ""
        if not any(map(str.isalnum, answer)) or occurs_in(answer, question.text):
            question = replace(question, problem=question.problem or "answer_in_question")
        found = read_turns(question.reply, question.raw.tool_calls).found
        parts = {"format": format_score(question.raw, question, text, hops)}
        return replace(
            question, measures=parts | {"read": float(occurs_in(answer, f"{text} {found}"))}
        )

    async def challenge(self, run: Run, brief: Brief) -> None:
        question, tries, hard = await self.propose(run, *brief), self.settings.reward.attempts, 0.0
        if not question.problem:
            _, success = await self.tried(run, question, tries)
            hard = difficulty(round(success * tries), tries)
        format, (_, hops) = question.measures["format"], brief
        reward = Reward.of(question, format / 2 + hard, format=format, difficulty=hard, hops=hops)
        run.reward(question, reward, group=hops)

    async def write(self, run: Run, brief: Brief) -> list[Written]:
        own = await gather(self.propose(run, *brief) for _ in range(self.settings.filter.proposals))
        best = max(own, key=lambda question: question.measures["format"])
        return [replace(one, measures=one.measures | {"best": float(one is best)}) for one in own]

    async def solve(self, run: Run, question: Question) -> None:
        if question.measures["best"]:
            await run.attempt(question, self.settings.solve.samples)

    def select(self, run: Run, questions: Sequence[Question], votes: Mapping[str, Vote]) -> None:
        for question in questions:
            is_unread = self.settings.filter.grounded and not question.measures["read"]
            reason = (
                "not_best" if not question.measures["best"] else "ungrounded" if is_unread else None
            )
            vote = votes.get(question.question_id)
            run.decide(question, reason, question.label, vote)

    def solver_reward(self, attempt: Sampled, question: Decision) -> Reward:
        if not self.settings.reward.partial:
            return self.mark(attempt, question.label)
        return Reward(overlap(attempt.answer, question.label or "")["f1"], label=question.label)
