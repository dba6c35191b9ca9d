"""SPHERE (arXiv 2503.04813): DPO on a chain of the best steps against a chain of the worst.

If both end wrong, the model is asked to try again. If both end right, the untrained model searches
for a wrong chain. A step's score is the share of its continuations that are right, where the paper
has a reward model, and the untrained model stands in for its smaller sibling.
"""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Decoding, Preference
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_FIT, OnPool, PoolSettings, presets
from coevo_core.recipes.revision.loop import REVIEW
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather

STEP_ENDS, HOT = ("\n", ". "), Decoding(1.2)


class Search(Section):
    steps: Count = setting(5, "candidates for each next step", shown=True)
    depth: Count = setting(8, "steps that are searched; the model then goes on alone", shown=True)
    continuations: Count = setting(4, "behind a step's score", shown=True)


class SphereSettings(PoolSettings):
    reference: Role = setting(Role(max_tokens=2048), "The untrained model, which goes wrong.")
    search: Search = setting(Search(), "How a chain grows.")
    train_solver: Preference = setting(  # type: ignore[assignment]
        Preference(steps=100, examples=32, temperature=0.8), "DPO on a right and a wrong chain."
    )


def _replies(settings: SphereSettings) -> int:
    return 2 * settings.search.depth * settings.search.steps * (1 + settings.search.continuations)


class Sphere(OnPool[SphereSettings]):
    summary = "A search by steps finds a right and a wrong solution, and DPO sets them apart."
    description = (
        "The model builds one solution from the most promising steps, and another from the least "
        "promising. It then learns to prefer the right one to the wrong one."
    )
    source = "arXiv 2503.04813"
    evidence = ON_A_TOY
    schema = SphereSettings
    presets = presets(
        {
            "reference": {"max_tokens": 56},
            "search": {"steps": 2, "depth": 1, "continuations": 1},
            "train_solver": QUICK_FIT,
        },
        {"rounds": 1, "model": {"name": "Qwen/Qwen2.5-1.5B-Instruct"}},
    )
    also_needs = ("reasoning",)
    roles = {"solver": Trained(turns=3), "reference": Frozen(turns=2)}
    phases = (Update("solver", "practise", "pool", uses=["search"], replies=_replies),)

    async def practise(self, run: Run, question: PoolEntry) -> None:
        question = (await self.drafts(run, question, 1)).question
        prompt, steps = self.solver_prompt(question.text), self.settings.search.steps
        chains = await gather(self._chain(run, question, prompt, by, steps) for by in (max, min))
        if not any(is_right for _, is_right in chains):
            again = prompt.followed(chains[0][0].text, REVIEW)
            chains.append(await self._chain(run, question, again, max, steps))
        elif all(is_right for _, is_right in chains):
            chains.append(await self._chain(run, question, prompt, min, 2 * steps, "reference"))
        by_outcome = {is_right: chain for chain, is_right in reversed(chains)}
        for is_right, chain in by_outcome.items() if len(by_outcome) == 2 else ():
            run.reward(run.solver.force(prompt, chain.text), float(is_right))

    async def _chain(
        self,
        run: Run,
        question: PoolEntry,
        prompt: Prompt,
        choose: Callable[..., Any],
        steps: int,
        role: str = "solver",
    ) -> tuple[Reply, bool]:
        policy, decoding, text = run.roles[role], HOT if role == "reference" else None, ""
        for _ in range(self.settings.search.depth):
            candidates = await policy.replies(prompt.begun(text, STEP_ENDS), steps, decoding)
            scores = await gather(self._promise(run, question, prompt, one) for one in candidates)
            text = (step := candidates[scores.index(choose(scores))]).text
            if step.ended or len(step.tokens) >= policy.settings.max_tokens:
                break
        else:
            step = await policy.reply(prompt.begun(text), decoding)
        return step, (await self.task.check(question, step)).is_right

    async def _promise(self, run: Run, question: PoolEntry, prompt: Prompt, step: Reply) -> float:
        endings, count = [step], self.settings.search.continuations
        if not (step.ended or step.truncated):
            endings = await run.solver.replies(prompt.begun(step.text), count)
        return fmean([(await self.task.check(question, one)).value for one in endings])
