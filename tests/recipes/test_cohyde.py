"""Search: catalogues, the scores, the two updates, and a whole job on a tiny model."""

import json
import random
from pathlib import Path

import pytest
import torch
from helpers import outputs, run_here
from mlflow import MlflowClient, artifacts, pyfunc
from recipes import taught
from recipes.playing import policies
from recipes.taught import THINGS, about
from torch.nn.utils import parameters_to_vector

from coevo_core.config.corpus import Catalogue
from coevo_core.config.training import Contrast
from coevo_core.config.validation import merge
from coevo_core.corpus.indexes import Dense
from coevo_core.corpus.library import Library
from coevo_core.corpus.passages import read_corpus
from coevo_core.errors import InputError
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.records import Decision, Passage
from coevo_core.sampling.reply import Reply
from coevo_core.task.search import ndcg
from coevo_core.training.rollouts import Reward, Rollout
from coevo_core.training.training_log import TrainingLog
from flows.pipeline import Pipeline
from flows.workspace import Params
from flows.workspace.servers import tracking_uri

# No word of a request is in its entry, so only training can match them.
ENTRIES = dict(zip(THINGS, ("kettle", "spoon", "knife", "oven"), strict=True))


def recipe_on(path, **changes):
    values = merge(preset_values("cohyde", "smoke"), {"corpus": {"path": str(path)}})
    return configure(merge(values, changes))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"TeaPot": "Brews.", "b_2": "Bakes."}'),
        (
            "a.json",
            '{"TeaPot": {"name": "TeaPot", "text": "Brews."}, "b_2": {"text": "b 2: Bakes."}}',
        ),
        ("a.csv", "Name;Description;Price\nTeaPot;Brews.;3\nb_2;Bakes.;4"),
        (
            "a.jsonl",
            '{"id": "TeaPot", "text": "tea pot: Brews."}\n{"id": "b_2", "text": "b 2: Bakes."}',
        ),
    ],
)
def test_a_catalogue_reads_the_same_in_any_layout(name, text):
    Path(name).write_text(text)
    _, passages = read_corpus(Catalogue(path=name, held_out=0))
    assert {one.source: one.text for one in passages} == {
        "TeaPot": "tea pot: Brews.",
        "b_2": "b 2: Bakes.",
    }


@pytest.mark.parametrize(
    ("catalogue", "cause"),
    [
        ("id,text\na,One.\na,Two.", "the id 'a' is also that of"),
        ("code,text\na,One.\nb,Two.", "corpus.id_column"),
        ("id,text\na,One.", "at least two"),
        ("id,text\na,One.\nb,Two.", "the row 1 expects 'c'"),
    ],
)
def test_a_catalogue_or_a_test_that_cannot_be_searched_is_refused(catalogue, cause):
    Path("a.csv").write_text(catalogue)
    Path("test.csv").write_text("query,answer\nWhich is it?,c")
    with pytest.raises(InputError, match=cause):
        recipe_on("a.csv", eval={"datasets": ["test.csv"]}).task.validate()


def test_ndcg_has_the_methods_check_value():
    assert [ndcg([*"abcdef"], [one]) for one in "acf"] == [1, 0.5, 0]
    assert ndcg([*"abc"], {"a", "c"}) == pytest.approx(1.5 / 1.6309, abs=1e-4)


def test_the_encoders_loss_has_the_methods_check_value():
    from coevo_core.training.contrast import info_nce

    entries = [torch.tensor([[one, (1 - one**2) ** 0.5]]) for one in (0.8, 0.7, 0.5)]
    loss = info_nce(None, Contrast())
    found = loss.compute_loss_from_embeddings([torch.tensor([[1.0, 0.0]]), *entries], None)
    assert float(found) == pytest.approx(0.1291, abs=1e-4)


def test_dpo_sets_the_best_rewrite_against_the_worst_and_skips_a_tie(random_model):
    rows = [
        Decision(2, text, True, "kept", text, "oven", None, None, "oven") for text in THINGS[:2]
    ]
    recipe = in_memory(recipe_on("x", rewrite={"weight": 1.0}), 2, curriculum=rows)
    recipe.tables.library = Library([Passage(0, one, one, one) for one in ENTRIES.values()])
    script = {"solver": [("tea", ["kettle oven", "oven", "spoon", "knife"]), ("", ["oven"])]}
    rollouts = play_phase(recipe, "train_solver", policies(recipe, random_model, script))
    moved = {one.reply.text: one.advantage > 0 for one in rollouts if one.advantage}
    assert moved == {"oven": True, "spoon": False}


@pytest.mark.slow
def test_the_encoder_learns_is_versioned_and_leaves_as_a_plain_folder(
    cli, select, tmp_path, monkeypatch
):
    from sentence_transformers import SentenceTransformer

    def writing(role, prompt, rng):
        things = (thing for thing, entry in ENTRIES.items() if entry in prompt.user)
        return about(next(things), rng) if role == "challenger" else None

    taught.script(monkeypatch, writing)
    Path("shop.json").write_text(json.dumps(dict.fromkeys(ENTRIES.values(), "We sell it.")))
    rng = random.Random(0)
    for name in ("test", "tune"):
        rows = (f"{name} {about(thing, rng)[4:]},{ENTRIES[thing]}" for thing in THINGS * 8)
        Path(f"{name}.csv").write_text("\n".join(["query,answer", *rows]))
    own = ("rounds=2", "generate.questions=120", f"embeddings.model={tmp_path / 'model'}")
    own += ("train_encoder.retained=0.1",)
    own += ("train_encoder.steps=40", "train_encoder.learning_rate=0.003", "train_solver.steps=40")
    flags = taught.tiny_flags(tmp_path / "model", [*ENTRIES.values(), "We sell it."], *own)
    sets = ("--data", "shop.json", "--eval", "test.csv", "--validation", "tune.csv")
    cli("init", "w", "--task", "search", *sets, *flags)
    run_here(track=True)
    base, *_, trained = taught.headlines(select)
    assert base < 0.8 and trained > 0.95
    assert {"the encoder alone", "a search by words (BM25)"} <= {
        r["way"] for r in select("from baselines")
    }
    assert select("from rollouts where role = 'encoder' and round = 2 and parts['rewritten'] = 1")
    assert "NDCG@5" in Path(cli("report").stdout.strip()).read_text()
    (asked,) = json.loads(cli("ask", "Get jam now", "--format", "json").stdout)
    assert asked["trained"]["answer"] == "spoon"
    for thing, entry in ENTRIES.items():
        found = cli("search", f"Get {thing} now", "--format", "json")
        assert json.loads(found.stdout)[0]["source"] == entry

    before = outputs(Path())
    cli(*Pipeline(Params.read()).find("train_encoder", 2).arguments)
    assert outputs(Path()) == before

    cli("export", "../out")
    client = MlflowClient(uri := tracking_uri(), uri)
    best = client.get_model_version_by_alias("w-encoder", "best")
    entries = [row["text"] for row in select("from passages")]
    for folder in ("../out", artifacts.download_artifacts(best.source, tracking_uri=uri)):
        encoder = SentenceTransformer(folder, device="cpu")
        requests = encoder.encode_query([f"Get {thing} now" for thing in THINGS])
        found = encoder.similarity(requests, encoder.encode_document(entries)).argmax(dim=1)
        assert found.tolist() == [0, 1, 2, 3]
    solver = client.get_model_version_by_alias("w-solver", "best").source
    served = pyfunc.load_model(artifacts.download_artifacts(solver, tracking_uri=uri))
    answers = served.predict([f"Get {thing} now" for thing in THINGS])
    assert [one["answer"] for one in answers] == [*ENTRIES.values()]
    cli("export", "../rewriter", "--role", "solver")
    assert Path("../rewriter/generation_config.json").exists()
    assert taught.control_score(select) < 0.9


def test_an_update_keeps_its_share_of_the_first_weights(random_model, tmp_path):
    from coevo_core.training.contrast import train

    pairs = [Rollout(0, Reply((), text=one), Reward(1.0, passage_id=one), 1.0) for one in THINGS]
    moves = []
    for retained in (0.0, 0.4):
        encoder = Dense.embed(THINGS, str(random_model), "cpu").encoder
        first = parameters_to_vector(encoder.parameters()).detach()
        settings = Contrast(steps=1, examples=4, learning_rate=0.01, retained=retained)
        log = TrainingLog(1, "encoder")
        train(encoder, settings, pairs, ENTRIES, log, tmp_path / str(retained), 0, "float32")
        moves.append(parameters_to_vector(encoder.parameters()).detach() - first)
    assert moves[0].abs().max() > 0.005
    torch.testing.assert_close(moves[1], 0.6 * moves[0])
