"""COSPLAY (wuxiyang1996/COS-PLAY): a skill has a contract of effects, and a move earns for each.

A skill is a move, and an effect is a word that it brings into the game's answer. From five plays,
its contract has the effects seen in 80%. It stays while half of its plays show 70% of those.

The paper trains five adapters, of which three find and curate the skills. Here rules do that.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any

from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.roles import Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import (
    SKILL,
    words_in,
)
from coevo_core.recipes.agents.loop import (
    LONGEST_ENTRY,
    Episode,
    Item,
    StoreSettings,
)
from coevo_core.recipes.agents.skills import (
    WithSkills,
    pay,
    presets,
)
from coevo_core.recipes.jobs.play import PlaySettings
from coevo_core.scheduler import gather

FEWEST_PLAYS, USUAL, SHOWN, CALL = 5, 0.8, 0.7, 0.02


class ContractSettings(PlaySettings, StoreSettings):
    """It has no writer."""


def step_bonus(achieved: int, wanted: int) -> float:
    """Pays a move that calls a skill, for the effects of its contract that follow."""
    return 0.1 * ((0.05 * achieved or -0.01) + 0.2 * (achieved == wanted)) - CALL


def effects_in(episode: Episode) -> Iterator[tuple[str, set[str]]]:
    """Yields each move, with the words that the game had not said just before it."""
    moves, answers = ([line.partition(": ")[2] for line in episode.turns[n::2]] for n in (0, 1))
    for move, (before, after) in zip(moves, pairwise([episode.opening, *answers]), strict=False):
        yield move, words_in(after).keys() - words_in(before).keys()


class Cosplay(WithSkills[Any]):
    summary = "Moves with steady effects become skills, and the player earns for those effects."
    description = (
        "Rules note which moves reliably change the game, and keep each as a skill with its "
        "effects. The player reads them, and earns a little whenever a skill has its effects, "
        "beside its score."
    )
    source = "wuxiyang1996/COS-PLAY"
    evidence = ON_A_TOY
    schema = ContractSettings
    presets = presets({"store": {"shown": 2}}, {"model": {"name": "Qwen/Qwen3-8B"}})

    @cached_property
    def roles(self) -> Mapping[str, Source]:  # type: ignore[override]
        return {"solver": Trained(turns=self.turns)}

    async def group(self, run: Run, item: Item) -> Sequence[Episode]:
        episodes = await gather(
            self.play(run, item) for _ in range(self.settings.train_solver.samples)
        )
        for one in episodes:
            contracts = {entry.name: entry.links.keys() for entry in one.used}
            calls = (
                (contracts[move], found) for move, found in effects_in(one) if move in contracts
            )
            bonus = sum(step_bonus(len(wanted & found), len(wanted)) for wanted, found in calls)
            pay(run, one, one.reward.plus(effects=bonus))
        return episodes

    async def reflect(self, run: Run, groups: Sequence[Sequence[Episode]]) -> None:
        plays, known = defaultdict(list), {entry.name: entry for entry in self.store}
        for move, found in (pair for group in groups for one in group for pair in effects_in(one)):
            plays[move].append(found)
        for move, own in plays.items():
            if len(own) < FEWEST_PLAYS or len(move) > LONGEST_ENTRY // 2:
                continue
            if entry := known.get(move):
                if (
                    fmean(len(entry.links.keys() & one) >= SHOWN * len(entry.links) for one in own)
                    >= 0.5
                ):
                    continue
                self.store.drop(entry, "broke_contract")
            seen = Counter(word for one in own for word in one)
            if usual := {w: n / len(own) for w, n in sorted(seen.items()) if n >= USUAL * len(own)}:
                text = f"When you play {move}, the game says: {', '.join(usual)}."[:LONGEST_ENTRY]
                self.store.add(SKILL, text, f"{len(own)} plays", name=move, links=usual)
