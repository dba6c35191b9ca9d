"""The `sweep` flow adds rounds to each run, one at a time, until its budget is spent."""

import shutil
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from prefect import flow

from coevo_core.config.schema import MOST_ROUNDS
from coevo_core.data.held_out import TEST
from coevo_core.errors import InputError
from coevo_core.evaluation.scores import Scorecard
from coevo_core.progress import log
from flows.evolve import evolve
from flows.mlflow.mirror import mirror
from flows.pipeline import Pipeline
from flows.prefect.connection import await_recording, require_server
from flows.results.rounds import Results
from flows.run.branching import branch
from flows.run.launcher import launcher
from flows.run.preparation import prepare
from flows.sweep.arms import Arm
from flows.workspace import PARAMS, Params, only_writer, scaffold
from tasks.files import HEALTH


@dataclass(frozen=True)
class Run:
    """Holds the tokens so far and the test for each round, up to the one that ends the budget."""

    tokens: list[int]
    cards: list[Scorecard]


def run_all(arms: Sequence[Arm], seeds: Sequence[int], budget: int) -> dict[str, list[Run]]:
    """Runs seed by seed, so that a sweep that is cut short has something of every arm."""
    runs: dict[str, list[Run]] = {arm.name: [] for arm in arms}

    @flow(name="sweep")
    def sweep(folder: str, tokens: int) -> None:
        for seed in seeds:
            for arm in arms:
                log.info(f"{arm.name}, with seed {seed}, in {arm.folder(seed)}")
                _make_workspace(arm, seed, seeds[0])
                with chdir(arm.folder(seed)), only_writer():
                    runs[arm.name].append(_spend(arm, seed, budget))

    require_server()
    sweep(str(Path.cwd()), budget)
    await_recording([])
    return runs


def rounds_within(costs: Sequence[int], budget: int) -> int | None:
    """Finds the first round after which one more like it would end further from the budget."""
    spent = enumerate(zip(costs, accumulate(costs), strict=True), 1)
    return next((n for n, (cost, total) in spent if total + cost / 2 >= budget), None)


def _make_workspace(arm: Arm, seed: int, first_seed: int) -> None:
    folder, first = arm.folder(seed), arm.folder(first_seed)
    if (folder / PARAMS).exists():
        return
    # Made aside, so that a kill leaves no half of a workspace.
    draft = Path(f".{folder}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    if folder == first:
        with chdir(draft):
            scaffold.start_git_and_dvc()
            Pipeline(arm.params(seed, 1)).save()
    else:
        with chdir(Path.cwd()):  # the base model's scores do not depend on the seed
            branch(draft, first, "0", [f"seed={seed}", "rounds=1"])
    draft.rename(folder)


def _spend(arm: Arm, seed: int, budget: int) -> Run:
    kept = Pipeline(arm.params(seed, Params.read().recipe.settings.rounds))
    finished = max(Results(kept).last, 1)
    with launcher(kept.settings, kept.nodes) as launch:
        for rounds in range(finished, MOST_ROUNDS + 1):
            Pipeline(arm.params(seed, rounds)).save()
            pipeline, nodes = prepare([], Path())
            if nodes:
                evolve(pipeline, nodes, launch, report=False)
            results = Results(pipeline)
            costs = [health.tokens for health in results.read(HEALTH)]
            if (last := rounds_within(costs, budget)) or results.stop_reason:
                break
    mirror(results)
    if not results.last:
        raise InputError(f"{arm.name} has no round to compare: it {results.stop_reason}")
    rounds = last or results.last
    return Run([0, *accumulate(costs[:rounds])], [_test(results, n) for n in range(rounds + 1)])


def _test(results: Results, round: int) -> Scorecard:
    name = Path.cwd().name
    card = results.card(name, results.judged_after(round)) if round else results.best_free(name)
    return card.of_split(TEST)
