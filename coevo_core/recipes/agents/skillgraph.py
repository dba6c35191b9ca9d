"""SKILLGRAPH (arXiv 2605.12039): SkillRL's skills, joined in a graph that shapes what is retrieved.

A skill needs those that the teacher listed before it, and links to the newer ones that it wins
beside. Every edge leads to a newer skill, so there is no cycle. A level opens once the one below it
wins over 60%.

It rests on the abstract and on summaries. We have no edges of enhancement.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations, pairwise
from statistics import fmean

from coevo_core.recipe.run import Run
from coevo_core.recipe.store import SKILL, Entry, jaccard
from coevo_core.recipes.agents.loop import (
    Episode,
)
from coevo_core.recipes.agents.skillrl import EVERY, WEAK, SkillRL
from coevo_core.recipes.agents.skills import (
    presets,
    small,
)

NEEDED, FIRST_WEIGHT = "needed by ", 0.5  # the mark of a prerequisite's edge
BEAM, ALIKE, MASTERED = 3, 0.85, 0.6


def reinforced(weight: float, has_won: bool) -> float:
    return (weight + 0.05 * has_won) * 0.99


def targets(entry: Entry) -> dict[str, float]:
    return {key.removeprefix(NEEDED): weight for key, weight in entry.links.items()}


class SkillGraph(SkillRL):
    summary = "As SkillRL, with the skills in a graph that merges, splits and unlocks them."
    description = (
        "A teacher model writes skills from the player's games. They are linked by which needs "
        "which, and by which win together. The player reads a connected set of them, and learns "
        "from its games' scores."
    )
    source = "arXiv 2605.12039"
    presets = presets(
        small(), {"model": {"name": "Qwen/Qwen2.5-7B-Instruct"}, "store": {"shown": 8}}
    )

    def retrieve(self, opening: str) -> Sequence[Entry]:
        """Takes the nearest two, what they need two edges back, and a beam forward."""
        known = self._unlocked()
        near = self.store.nearest(opening, len(self.store.rows))
        found = [one.entry_id for one in near if one.entry_id in known][:2]
        beam = dict.fromkeys(found, 1.0)
        for _ in range(2):
            wanted = {NEEDED + id_ for id_ in found}
            found += [id_ for id_, one in known.items() if wanted & one.links.keys()]
        while beam:
            paths = [
                (value * weight, id_)
                for start, value in beam.items()
                for id_, weight in targets(known[start]).items()
                if id_ in known
            ]
            beam = {id_: value for value, id_ in sorted(paths)[-BEAM:]}
            found += reversed(beam)
        kept = [*dict.fromkeys(found)][: self.settings.store.shown]
        return [one for id_, one in known.items() if id_ in kept]

    async def learn(
        self, run: Run, episodes: Sequence[Episode], kind: str, aim: str
    ) -> list[Entry]:
        known = len(self.store.rows)
        await super().learn(run, episodes, kind, f"{aim} List first any that another builds on.")
        for first, second in pairwise(new := self.store.rows[known:]):
            self.store.change(first, links={NEEDED + second.entry_id: FIRST_WEIGHT})
        return new

    async def reflect(self, run: Run, groups: Sequence[Sequence[Episode]]) -> None:
        await super().reflect(run, groups)
        if self.step(run) % EVERY:
            return
        episodes, store = [one for group in groups for one in group], self.store
        self._link([[entry.entry_id for entry in one.used] for one in episodes if one.success >= 1])
        for older, newer in combinations([*store], 2):
            is_alike = jaccard(self._neighbours(older), self._neighbours(newer)) >= ALIKE
            if is_alike and not store.current(older).dropped:
                store.drop(newer, "merged")
        for entry in [one for one in store if one.uses >= 10]:
            if (rate := entry.successes / entry.uses) < 0.15 and entry.uses >= 20:
                store.drop(entry, "seldom_helped")
            elif 0.15 <= rate <= WEAK:
                own = [one for one in episodes if entry.entry_id in {e.entry_id for e in one.used}]
                if await self.learn(
                    run, own, SKILL, f"They replace this, more exactly: {entry.text}"
                ):
                    store.drop(entry, "split")

    def _link(self, wins: Sequence[Sequence[str]]) -> None:
        together = Counter(pair for used in wins for pair in combinations(used, 2))
        for entry in [*self.store]:
            own = {new: n for (old, new), n in together.items() if old == entry.entry_id}
            links = {
                k: reinforced(w, k.removeprefix(NEEDED) in own) for k, w in entry.links.items()
            }
            links |= {
                new: FIRST_WEIGHT for new, n in own.items() if n > 1 and new not in targets(entry)
            }
            self.store.change(entry, links={k: w for k, w in links.items() if w >= 0.05})

    def _neighbours(self, entry: Entry) -> set[str]:
        return {*targets(entry), *(o.entry_id for o in self.store if entry.entry_id in targets(o))}

    def _unlocked(self) -> dict[str, Entry]:
        levels, by_level = Counter[str](), defaultdict(list)
        for entry in self.store:
            by_level[level := levels[entry.entry_id]].append(entry)
            levels |= Counter(
                {k.removeprefix(NEEDED): level + 1 for k in entry.links if NEEDED in k}
            )
        weak = (
            n for n, own in sorted(by_level.items()) if fmean(one.score for one in own) <= MASTERED
        )
        highest = next(weak, len(levels))
        return {one.entry_id: one for one in self.store if levels[one.entry_id] <= highest}
