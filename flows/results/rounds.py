"""Reads the rounds of a workspace that are finished under its present settings."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from coevo_core.errors import InputError
from coevo_core.evaluation.scores import Scorecard
from coevo_core.evaluation.selection import (
    Stop,
    best_round,
    chosen_way,
    kept_after,
    stop_of,
    stop_without_questions,
)
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import CARD
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.in_memory import in_memory
from coevo_core.recipe.traits import takes_given_task
from coevo_core.records import Alarm, Gate, Score
from flows.pipeline import Node, Pipeline
from flows.results.outputs import Outputs
from flows.workspace import Params, enter
from tasks.files import (
    ALARMS,
    BASE_MODEL,
    BASELINE_MARKS,
    BASELINES,
    CURRICULUM,
    GATES,
    MARKS,
    POOL,
    PROTOCOLS,
    SCORES,
    WeightsFolder,
)
from tasks.stage import read_base


class Results(Outputs):
    """Reads the scores, gates and weights of the finished rounds."""

    @cached_property
    def recipe(self) -> Recipe[Any]:
        """It knows the task that the run trained on, even if the given questions chose it."""
        recipe = self.pipeline.recipe
        first = self.read(POOL, 0)[:1] if takes_given_task(recipe) else []
        return in_memory(recipe, round=0, pool=first)

    @cached_property
    def base(self) -> BaseModel:
        return read_base(self.place(BASE_MODEL.path(0)))

    @cached_property
    def scores(self) -> list[Score]:
        return self.read(SCORES)

    @cached_property
    def alarms(self) -> list[Alarm]:
        return self.read(ALARMS)

    @cached_property
    def gates(self) -> list[Gate]:
        return self.read(GATES)

    @property
    def rolled_back(self) -> set[int]:
        return {gate.round for gate in self.gates if gate.reason}

    @property
    def best(self) -> int | None:
        return best_round(self.scores, self.gates)

    @property
    def judged(self) -> int:
        """Gives the round that the verdict is on."""
        return self.judged_after(self.last)

    def judged_after(self, round: int) -> int:
        """Finds the last kept round up to that one, or that one if all were rolled back."""
        return kept_after(round, self.gates) or round

    @cached_property
    def stop_reason(self) -> Stop | None:
        if self.last >= self.settings.rounds:
            return None
        rule, last = self.settings.early_stop, self.last
        if stop := stop_of(rule, last, self.scores, self.alarms, self.gates):
            return stop
        path = CURRICULUM.path(last + 1)
        is_needed = any(node.stage.trains and path in node.deps for node in self.pipeline.nodes)
        if is_needed and any(path in node.outs for node in self.finished):
            return stop_without_questions(last, self.read(CURRICULUM, last + 1))
        return None

    @property
    def is_complete(self) -> bool:
        """Tells whether the run has all its rounds, or has stopped early."""
        return self.last >= self.settings.rounds or bool(self.stop_reason)

    def card(self, name: str, round: int) -> Scorecard:
        return Scorecard(name, self.read(PROTOCOLS, round), self.read(MARKS, round))

    def best_free(self, name: str) -> Scorecard:
        """Gives round 0's card, with the test as the best free baseline took it."""
        way = chosen_way(self.read(BASELINES, 0))
        return self.card(name, 0).with_baseline(way, self.read(BASELINE_MARKS, 0))

    def weights(self, role: str, round: int) -> dict[str, Path]:
        """Says where each file of the role's weights can be read, by its name."""
        return self.folder(WeightsFolder(role).path(round))

    def origin(self, role: str, round: int) -> dict[str, Any]:
        """Reads the card of the role's weights."""
        return json.loads(self.weights(role, round)[CARD].read_text())

    def lineage(self, role: str, round: int) -> dict[str, str]:
        """Reads the hash of the role's weights, and that of their parent, from their card."""
        card = self.origin(role, round)
        return {"role": role} | {key: str(card[key]) for key in ("round", "hash", "parent")}

    def scored_round(self, checkpoint: str) -> int:
        """Finds the round that `base`, `latest`, `best` or a number names."""
        return self._round_called(checkpoint, self.last)

    def trained_round(self, checkpoint: str) -> int:
        """Finds a round as `scored_round` does, but only `best` needs scores."""
        if checkpoint == "best" and self.last < self.trained:
            raise InputError(
                f"`best` needs every round's scores, and {self.first_cause}. "
                "`coevo run` scores them, or name the round by its number."
            )
        return self._round_called(checkpoint, self.trained)

    def _round_called(self, checkpoint: str, last: int) -> int:
        if last < 0:
            raise InputError(
                f"no round is finished, because {self.first_cause}. `coevo run` does the work, "
                "and `coevo runs` lists earlier runs."
            )
        rounds = {"base": 0, "latest": kept_after(last, self.gates), "best": self.best}
        rounds |= {str(round): round for round in range(last + 1)}
        if checkpoint not in rounds:
            cause = f", because {self.first_cause}" if self._causes else ""
            raise InputError(
                f"no finished round is called '{checkpoint}'{cause}. "
                f"Choose from: {', '.join(rounds)}."
            )
        if (round := rounds[checkpoint]) is None:
            raise InputError("`best` is chosen on validation data, and eval.validation is empty")
        self.say_what_is_older()
        return round


def finished_here() -> Results:
    """Enters the workspace, which must have scored its base model."""
    enter()
    results = Results(Pipeline(Params.read()))
    results.scored_round("base")
    return results


def stopped_before(pipeline: Pipeline, node: Node) -> Stop | None:
    """Says why that stage should not start. A round that has trained is always scored."""
    if not node.round:
        return None
    results = Results(pipeline)
    is_later = node.round > max(results.last, results.trained)
    # The stages that ended a round with no questions may have to run again.
    return results.stop_reason if is_later and node not in results.finished else None
