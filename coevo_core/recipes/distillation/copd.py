"""CoPD (arXiv 2604.27083): experts train on their own domains, and teach each other as they go.

Of every five batches, three are GRPO on the expert's own questions. In the other two it answers
another's, and a token's advantage is that one's log-probability less its own. The experts train in
turns, and the solver is their merge. With more than two, each learns from all the others.
"""

from collections.abc import Mapping, Sequence

from coevo_core.config.fields import setting
from coevo_core.config.training import Training
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Merge, Phase, Update, for_role
from coevo_core.recipe.roles import Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.distillation.gaps import toward
from coevo_core.recipes.on_domains import DomainSettings, OnDomains
from coevo_core.recipes.on_pool import QUICK_UPDATE, draws, presets
from coevo_core.records import PoolEntry
from coevo_core.scheduler import gather

CYCLE, OWN = 5, 3  # batches


class CoPDSettings(DomainSettings):
    train_solver: Training = setting(
        Training(batches=50, prompts=64, samples=8, prompts_per_update=None),
        "Each expert's GRPO and distillation.",
    )


class CoPD(OnDomains[CoPDSettings]):
    summary = "Experts learn their own domains and teach each other, and the solver is their merge."
    description = (
        "The questions are split by subject, and one copy of the model practises each subject. "
        "Now and then each learns from the others, and at the end their weights are averaged."
    )
    source = "arXiv 2604.27083"
    evidence = ON_A_TOY
    schema = CoPDSettings
    presets = presets({"train_solver": {**QUICK_UPDATE, "prompts": 2}}, {"rounds": 3})

    @property
    def roles(self) -> Mapping[str, Source]:  # type: ignore[override]
        return {name: Trained(like="solver") for name in (*self.experts, "solver")}

    @property
    def phases(self) -> Sequence[Phase]:  # type: ignore[override]
        updates = [
            Update(
                name,
                for_role(name, "practise"),
                for_role(name, "questions"),
                per="item",
                uses=[*self.experts, "embeddings"],
                replies=draws,
            )
            for name in self.experts
        ]
        return [*updates, Merge("solver", self.experts, by="merge")]

    def questions(self, expert: str, run: Run, count: int) -> list[PoolEntry]:
        return self.domain(self._owner(expert, run.batch), run, count)

    async def practise(self, expert: str, run: Run, question: PoolEntry) -> None:
        if (owner := self._owner(expert, run.batch)) == expert:
            return await self.reinforce(run, question, expert)
        prompt, count = self.solver_prompt(question.text), self.settings.train_solver.samples
        replies = await run.roles[expert].replies(prompt, count)
        rewards = await gather(toward(run.roles[owner], reply) for reply in replies)
        for reply, reward in zip(replies, rewards, strict=True):
            run.reward(reply, reward)

    def _owner(self, expert: str, batch: int) -> str:
        """Names the expert whose questions it meets in that batch."""
        others = [name for name in self.experts if name != expert]
        return expert if batch % CYCLE < OWN else others[batch // CYCLE % len(others)]
