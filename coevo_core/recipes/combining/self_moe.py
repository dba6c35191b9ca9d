"""Self-MoE (arXiv 2406.12034): an adapter for each domain, and a router that picks one of them.

The paper's router is learned, picks for each token, and cannot be merged into ordinary weights.
Ours picks for a whole question, by a softmax of its cosines with the domains' centres. If the best
has under half of that, the solver answers, which is the experts' merge and is what you export.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from coevo_core.config.fields import setting
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Map, Merge, Phase
from coevo_core.recipe.roles import Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.on_domains import DomainSettings, Experts, OnDomains
from coevo_core.recipes.on_pool import QUICK_FIT, ImitatingSettings, presets
from coevo_core.rewards.embeddings import embedder_of
from coevo_core.sampling.reply import Reply

SCALE, SURE = 20, 0.5


class SelfMoESettings(ImitatingSettings, DomainSettings):
    experts: Experts = setting(Experts(count=4), "The given questions are split among them.")


@dataclass(frozen=True)
class Route(Row):
    expert: str
    questions: int
    centre: list[float]


def top_gate(outputs: Sequence[float]) -> tuple[int, float]:
    """Returns the place of a router's largest output, and its share of the softmax."""
    return int(np.argmax(outputs)), float(1 / np.exp(np.subtract(outputs, max(outputs))).sum())


class SelfMoE(OnDomains[SelfMoESettings]):
    summary = "An adapter learns each domain of your questions, and a router picks one to answer."
    description = (
        "The questions are split by subject, and one copy of the model learns each subject from "
        "its own best answers. A new question goes to the copy whose subject is nearest."
    )
    source = "arXiv 2406.12034"
    evidence = ON_A_TOY
    schema = SelfMoESettings
    presets = presets(
        {"experts": {"count": 2}, "train_solver": QUICK_FIT},
        {"rounds": 1, "tuning": {"method": "lora"}, "vote": {"labels": None}},
    )
    state = {"routes": Route}

    @property
    def roles(self) -> Mapping[str, Source]:  # type: ignore[override]
        return {name: Trained(like="solver") for name in (*self.experts, "solver")}

    @property
    def answer_uses(self) -> Sequence[str]:  # type: ignore[override]
        return [*self.experts, "embeddings"]

    @property
    def phases(self) -> Sequence[Phase]:  # type: ignore[override]
        route = Map(
            "route", record=Route, uses=["embeddings"], keeps=["routes"], replies=lambda _: 0
        )
        return [*self.expert_updates(), Merge("solver", self.experts, by="merge"), route]

    def route(self, run: Run) -> None:
        pairs = zip(self.domains.items(), self.centres, strict=True)
        self.tables.routes[:] = [Route(name, len(own), one.tolist()) for (name, own), one in pairs]

    async def answer(self, run: Run, prompt: Prompt) -> Reply:
        role = "solver"
        if routes := self.tables.routes:
            (vector,) = embedder_of(self.settings)([prompt.user])
            place, gate = top_gate([SCALE * float(vector @ one.centre) for one in routes])
            role = routes[place].expert if gate >= SURE else role
        return await run.roles[role].reply(prompt)

    async def others(self, run: Run, prompt: Prompt, reply: Reply) -> Mapping[str, Reply]:
        return {"the merged experts, as exported": await run.solver.reply(prompt)}
