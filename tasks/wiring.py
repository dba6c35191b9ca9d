"""Works out which files and settings each phase of a recipe reads and writes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from coevo_core.config.roles import Judge
from coevo_core.config.schema import Settings
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.curriculum import Filter, Verify
from coevo_core.recipe.phases import Map, Merge, Phase, Update, phases_of, role_of
from coevo_core.recipe.roles import Frozen
from coevo_core.recipe.traits import apart, has_pool, roles_among
from coevo_core.records import ENCODER
from tasks import files
from tasks.files import (
    COUNTS,
    CURRICULUM,
    POOL,
    VERDICTS,
    File,
    StateTable,
    Table,
    WeightsFolder,
    of,
)

PLAYED = (files.QUESTIONS, files.ATTEMPTS, files.VOTES, CURRICULUM)
ALWAYS = ("recipe", "task", "seed", "prompts", "sandbox")
# The stages before the first round read these, and pass on what matters in their files.
OF_SETUP = ("corpus", "given")
# Unless a phase claims one, these count for every phase, and never for an evaluation.
OF_TRAINING = ("reward", "vote", "generate", "solve", "filter", "embeddings")


class Wiring:
    """A phase reads the newest version of a role's weights or of the state.

    That is this round's if an earlier phase has written it, and else the previous round's.
    """

    def __init__(self, recipe: Recipe[Any]) -> None:
        self.recipe, self.phases = recipe, phases_of(recipe)
        updates = [phase for phase in self.phases if isinstance(phase, Update)]
        # It has the plain tables and the state that no other phase has.
        self._main: Phase = (
            next((one for one in updates if one.role == "solver"), None)
            or (updates or self.phases)[-1]
        )

    def sections(self, names: Sequence[str], training: bool = True) -> tuple[str, ...]:
        """Lists the settings that a stage sees: those that it names, and those that none does."""
        known = type(self.recipe.settings).model_fields
        named = (name for phase in self.phases for name in phase.names(self.recipe))
        claimed = {*Settings.model_fields, *OF_SETUP, *self.recipe.roles, *named}
        claimed.update(() if training else OF_TRAINING)
        wanted = dict.fromkeys(map(self.recipe.section_of, names))
        wanted |= dict.fromkeys(name for name in known if name not in claimed)
        return tuple(name for name in wanted if name.partition(".")[0] in known)

    def weights(
        self, roles: Sequence[str], before: Phase | None
    ) -> dict[str, WeightsFolder | None]:
        """Says where those roles' weights are before a phase, or after all of them."""
        written = {getattr(phase, "role", None) for phase in self._earlier(before)}
        found: dict[str, WeightsFolder | None] = {}
        for name in roles:
            source = self.recipe.roles[name]
            if not isinstance(source, Frozen):
                folder = WeightsFolder(role_of(source) or name)
                found[folder.name] = folder if folder.name in written else folder.previous
            elif not apart(self.recipe, name):
                frozen_at = getattr(self.recipe.settings_of(name), "frozen_at", None)
                found[name] = files.SOLVER.previous if frozen_at == "previous" else None
        return found

    def tables(self, names: Sequence[str], before: Phase | None) -> list[Table[Any]]:
        """Lists the state, and the named tables of this round's earlier phases."""
        earlier = self._earlier(before)
        state: list[Table[Any]] = [
            t if self._keeper(t) in earlier else t.previous for t in self._state
        ]
        made = (table for phase in earlier for table in self.made(phase))
        return [*state, *(table for table in made if table.name.partition(".")[0] in names)]

    def library(self, before: Phase | None) -> list[File]:
        """Lists the files behind a search of the corpus, with any encoder's newest weights."""
        trained: list[File] = [files.ENCODER, files.VECTORS] * (ENCODER in self.recipe.roles)
        is_new = any(getattr(phase, "role", None) == ENCODER for phase in self._earlier(before))
        return [files.PASSAGES, files.INDEX, *(one if is_new else one.previous for one in trained)]

    def kept(self, phase: Phase) -> list[Table[Any]]:
        return [table for table in self._state if self._keeper(table) == phase]

    def made(self, phase: Phase) -> list[Table[Any]]:
        own: list[Table[Any]] = []
        if isinstance(phase, Update):
            own += [of(phase.role, files.ROLLOUTS), of(phase.role, files.STEPS)]
        elif isinstance(phase, Map) and not phase.table:  # the others' rows hold their tokens
            own += [of(phase.name, files.SPENT)]
        return [*own, *self.recorded(phase).values()]

    def recorded(self, phase: Phase) -> dict[str, Table[Any]]:
        """Maps each table that the phase's episodes may record in to the file that keeps it."""
        if isinstance(phase, Merge):
            return {}
        plain: dict[str, Table[Any]] = {table.view: table for table in PLAYED}
        maps = {one.makes for one in self.phases if isinstance(one, Map)}
        if isinstance(phase, Map):
            name, record = phase.makes, phase.record or object
            found = {name: plain.get(name) or Table(f"{name}.parquet", view=name, record=record)}
        else:
            assert isinstance(phase, Update)
            found = {t.view: of(phase.role, t, own.view) for t, own in files.TRAINING.items()}
            found |= {
                name: t for name, t in plain.items() if name not in maps and phase == self._main
            }
        verifier = next((one for one in self.phases if isinstance(one, Verify)), None)
        if phase == (verifier or self._main) and (self._judges(self.recipe.roles) or not verifier):
            found[VERDICTS.view] = VERDICTS
        elif self._judges(phase.names(self.recipe)):
            found[VERDICTS.view] = of(getattr(phase, "role", phase.name), VERDICTS)
        return found

    @cached_property
    def _state(self) -> list[Table[Any]]:
        own = self.recipe.state.items()
        tables = (StateTable(f"{name}.parquet", view=name, record=record) for name, record in own)
        pool: list[Table[Any]] = [POOL, COUNTS] if has_pool(self.recipe) else []
        return [*pool, *tables]

    def _keeper(self, table: Table[Any]) -> Phase:
        asking = (phase for phase in self.phases if table.view in phase.keeps)
        filters = (phase for phase in self.phases if table == POOL and isinstance(phase, Filter))
        return next(asking, None) or next(filters, self._main)

    def _earlier(self, phase: Phase | None) -> list[Phase]:
        return self.phases[: self.phases.index(phase)] if phase else self.phases

    def _judges(self, names: Any) -> bool:
        own = (self.recipe.settings_of(role) for role in roles_among(self.recipe, names))
        return any(isinstance(section, Judge) for section in own)
