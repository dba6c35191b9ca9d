"""What the recipes share in which the model checks its own attempt, and ends with a verdict."""

import re
from collections.abc import Mapping
from typing import TypeVar

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.roles import Role
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.roles import Shared, Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import ImitatingSettings, as_lesson
from coevo_core.recipes.revision.loop import LONGEST_FAULT, Critique, Revision, RevisionSettings
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import Reward

MARK, WORDS = "[VERIFY]", {True: "correct", False: "wrong"}
CHECK = f"Check that work. End with `{MARK} correct` or `{MARK} wrong`."
AGAIN = "Since that was wrong, give your whole answer again."
_VERDICT = re.compile(rf"{re.escape(MARK)}\s*(correct|wrong)", re.IGNORECASE)


class Practice(Section):
    checks: Count = setting(8, "tried for one whose verdict is true", shown=True)
    revisions: Count = setting(8, "tried for a right one", shown=True)


class VerdictSettings(ImitatingSettings, RevisionSettings):
    critic: Role = setting(Role(max_tokens=512), "The solver's weights, which check an attempt.")
    practice: Practice = setting(Practice(), "How its lessons in checking are made.")


S = TypeVar("S", bound=VerdictSettings)


def verdict_in(text: str) -> bool | None:
    found = _VERDICT.findall(after_thinking(text))
    return found[-1].lower() == WORDS[True] if found else None


class WithVerdicts(Revision[S]):
    """It revises only after the verdict `wrong`."""

    roles: Mapping[str, Source] = {"solver": Trained(turns=2), "critic": Shared()}
    answer_uses = ("critic",)

    def critic_prompt(self, question: str, attempt: str) -> Prompt:
        """A small model gives the verdict alone."""
        form = Blank(MARK, ("correct", "wrong", "\n")) if self.task.style == "examples" else Blank()
        return Prompt(CHECK, f"{question}\n\nThe attempt:\n{after_thinking(attempt)}", form=(form,))

    async def critique(self, run: Run, prompt: Prompt, attempt: Reply) -> Critique:
        reply = await run.critic.reply(self.critic_prompt(prompt.user, attempt.text))
        return Critique(self._told(run, reply) * (verdict_in(reply.text) is False), [reply])

    async def teach_checking(self, run: Run, question: PoolEntry) -> None:
        """Makes one lesson of SFT. Its draft is right or wrong by a coin, if there are both."""
        drafts, own = await self.drafts(run, question, self.settings.vote.samples), self.settings
        wanted, question = run.rng.random() < 0.5, drafts.question
        if not (scored := [pair for pair in drafts.pairs if pair[1].weight and question.label]):
            return
        draft, check = max(scored, key=lambda pair: pair[1].is_right == wanted)
        is_false_alarm = check.is_right and run.rng.random() < 0.5
        verdict = await self._saying(run, question, draft, check.is_right and not is_false_alarm)
        lessons = [] if is_false_alarm else [verdict, *[draft] * check.is_right]
        if is_false_alarm or not check.is_right:
            message = self._told(run, verdict)
            again = await self.revised(run, question, draft, own.practice.revisions, message)
            lessons += [reply for reply, second in again if second.is_right][:1]
        for number, lesson in enumerate(lessons):
            run.reward(as_lesson(lesson), Reward(1.0, label=question.label), (run.group, number))

    async def _saying(self, run: Run, question: PoolEntry, draft: Reply, verdict: bool) -> Reply:
        """Finds a check that ends in that verdict, or else gives the bare verdict."""
        prompt = self.critic_prompt(question.text, draft.text)
        count = self.settings.practice.checks * (self.task.style == "paper")
        checks = await run.critic.replies(prompt, count)
        bare = run.critic.force(prompt, f"{MARK} {WORDS[verdict]}")
        return next((one for one in checks if verdict_in(one.text) is verdict), bare)

    def _told(self, run: Run, check: Reply) -> str:
        return f"{run.solver.prompter.clip(after_thinking(check.text), LONGEST_FAULT)}\n{AGAIN}"
