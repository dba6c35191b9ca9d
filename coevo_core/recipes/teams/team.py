"""The loop of a team: its members are adapters on one base, and each has an update of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from coevo_core.config.fields import Section, setting
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Recipe, Way
from coevo_core.recipe.roles import Source, Trained, numbered
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import GivenSettings, chosen, commonest, redrawn
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather

ALONE = "one member, with the team's whole budget"


class Members(Section):
    members: int = setting(2, "each with an adapter of its own", shown=True, ge=2, le=16)


class TeamSettings(GivenSettings):
    team: Members = setting(Members(), "The first member is the solver, which is exported.")


S = TypeVar("S", bound=TeamSettings)


class Team(Recipe[S]):
    """In the test each member answers alone, and `confer` makes the team's answer of that."""

    @property
    def members(self) -> list[str]:
        return numbered("solver", self.settings.team.members)

    @property
    def roles(self) -> Mapping[str, Source]:  # type: ignore[override]
        return {name: Trained(turns=3, like="solver") for name in self.members}

    @property
    def answer_uses(self) -> Sequence[str]:  # type: ignore[override]
        return [*self.roles]

    async def confer(self, run: Run, prompt: Prompt, drafts: Sequence[Reply]) -> list[Reply]:
        """Returns the new replies that vote, or none to have the drafts vote."""
        return []

    async def answer(self, run: Run, prompt: Prompt) -> Reply:
        drafts = await gather(run.roles[name].reply(prompt) for name in self.members)
        finals = await self.confer(run, prompt, drafts)
        return chosen(commonest(self, finals or drafts), [*drafts, *finals])

    async def others(self, run: Run, prompt: Prompt, reply: Reply) -> Mapping[str, Reply]:
        said = [*reply.earlier, replace(reply, earlier=())]
        drafts = [next(one for one in said if one.role == name) for name in self.members]
        named = {f"member {number} alone": one for number, one in enumerate(drafts, 1)}
        return named | {ALONE: await redrawn(run, prompt, drafts[0], reply.cost)}

    def ways(self) -> Sequence[Way]:
        async def by_samples(run: Run, prompt: Prompt) -> Reply:
            first = await run.solver.reply(prompt)
            return await redrawn(run, prompt, first, len(self.roles) * first.cost)

        prompt = self.solver_prompt
        return [Way("a single reply", prompt), Way("a vote among samples", prompt, by_samples)]
