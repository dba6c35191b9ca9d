"""Every recipe trains through its real stages, in this process and without DVC or MLflow."""

import pytest
from recipes import tiny_runs
from recipes.families import RELATIVES
from safetensors.torch import load_file

from coevo_core.config import params_file
from coevo_core.errors import InputError
from coevo_core.recipe.traits import trained_roles
from coevo_core.recipes.catalog import configure, preset_values
from flows.pipeline import Pipeline
from flows.results.query import Tables
from flows.workspace import PARAMS, Params
from tasks.stage import Job


@pytest.fixture
def run(request):
    def run(name, *more):
        """Returns the pipeline, and a function that queries its tables."""
        tiny_runs.write_files()
        recipe, tiny = tiny_runs.tiny_settings(request, name)
        PARAMS.write_text(params_file.render(configure(preset_values(recipe, "smoke")).settings))
        pipeline = Pipeline(Params.read([*tiny, *more]))
        nodes = [node for node in pipeline.nodes if not node.is_bookkeeping]
        for node in nodes:
            job = Job(node.stage, node.round, pipeline.recipe)
            job.run()
            job.publish()
        return pipeline, Tables(nodes).rows

    return run


@pytest.mark.parametrize("name", tiny_runs.cases(is_slow=lambda name: name in RELATIVES))
def test_a_round_moves_the_weights_and_fills_the_tables(run, name, monkeypatch):
    drawn = tiny_runs.count_training_tokens(monkeypatch)
    pipeline, select = run(name)
    tiny_runs.check_tables(select, pipeline.recipe, drawn)
    assert set(pipeline.weights(1)) == {*trained_roles(pipeline.recipe)}
    for folder in pipeline.weights(1).values():
        adapter = load_file(folder / "adapter_model.safetensors")
        assert all(tensor.any() for key, tensor in adapter.items() if "lora_B" in key)  # once 0
        assert any("lora_B" in key for key in adapter)
    assert len(select("select distinct weights from evals")) == 2 - (name == "spc")


def test_a_pool_is_drawn_in_whole_epochs_across_batches_and_rounds(run):
    _, select = run("ttrl", "rounds=3", "train_solver.prompts=6")
    drawn = [row["question_id"] for row in select("from votes")]
    epochs = [drawn[:16], drawn[16:32], drawn[32:]]
    assert [len(set(epoch)) for epoch in epochs] == [16, 16, 4]
    assert epochs[0] != epochs[1]
    so_far = select("select question_id from pool where round = 3 and drawn")
    assert {row["question_id"] for row in so_far} == set(epochs[2])


def test_a_challenger_that_writes_nothing_usable_is_one_clear_error(run):
    with pytest.raises(InputError, match=r"(?s)kept 0 of 64 questions.*64 truncated: raise chall"):
        run("infuser", "challenger.max_tokens=2")
