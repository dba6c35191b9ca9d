"""R-Zero's own stages, run without Prefect or DVC, against a control with a random reward."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from arithmetic import r_zero_values

from coevo_core.evaluation.scores import Scorecard, headline, score
from coevo_core.recipes.catalog import configure
from tasks.catalog import stages_of
from tasks.files import CURRICULUM, EVALS, MARKS, PROTOCOLS, STEPS, of
from tasks.parquet import read_rows
from tasks.stage import Job

SEEDS = {"cuda": (0, 1, 2), "cpu": (0,)}
CONTROLS = ("none", "random_reward")


def run_rounds(folder, values):
    folder.mkdir()
    os.chdir(folder)
    recipe = configure(values)
    for number in range(recipe.settings.rounds + 1):
        for stage in stages_of(recipe, number):
            job = Job(stage, number, recipe)
            job.run()
            job.publish()


def rows(folder, table, number):
    return list(read_rows(folder / table.path(number), table.record))


def scorecards(folders, number):
    return [Scorecard(f.name, rows(f, PROTOCOLS, number), rows(f, MARKS, number)) for f in folders]


def on_test_set(after, before=()):
    return headline(score(after, before), "test")[0]


def test_r_zero_beats_its_control(arithmetic_folder, device, tmp_path, record_property):
    values, seeds = r_zero_values(arithmetic_folder, device), SEEDS[device]
    folders = {control: [tmp_path / f"{control}-{seed}" for seed in seeds] for control in CONTROLS}
    # A model this small leaves the card nearly idle, so the runs share it.
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        runs = [
            pool.submit(run_rounds, folder, values | {"control": control, "seed": seed})
            for control in CONTROLS
            for seed, folder in zip(seeds, folders[control], strict=True)
        ]
    for run in runs:
        run.result()

    real, control = folders.values()
    arms = {
        "base": scorecards(real, 0),
        "r_zero": scorecards(real, 1),
        "control": scorecards(control, 1),
    }
    for name, cards in arms.items():
        record_property(name, [on_test_set([card]).score for card in cards])
    gains = {name: on_test_set(arms["r_zero"], arms[name]) for name in ("base", "control")}
    for name, gain in gains.items():
        record_property(f"gain_over_{name}", [gain.change, gain.change_low, gain.change_high])
    record_property("test_questions", gains["base"].items)
    record_property("kept", [sum(row.kept for row in rows(f, CURRICULUM, 1)) for f in real])
    replies = (rows(real[0], EVALS, number)[0].text for number in (0, 1))
    record_property("first_reply", dict(zip(("before", "after"), replies, strict=True)))

    for role in ("challenger", "solver"):
        assert any(step.grad_norm > 0 for step in rows(real[0], of(role, STEPS), 1))
    if device == "cuda":  # a rehearsal is too short to learn
        assert all(gain.change_low > 0 for gain in gains.values())
