"""From a folder of documents to passages, and search over them."""

import gzip
import io
import json
import random
from pathlib import Path

import docx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import DEVICE, SHARED, change, needs_shared, planned, sets
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from pypdf import PdfWriter

from coevo_core.config.corpus import Corpus
from coevo_core.corpus.library import Library
from coevo_core.corpus.passages import read_corpus, split
from coevo_core.data.cloze import GAP, cloze
from coevo_core.data.sources import load_items
from coevo_core.errors import InputError
from coevo_core.records import Passage
from flows.cli import main
from flows.dvc import staleness
from flows.pipeline import Pipeline
from flows.workspace import Params
from tasks.stage import Job

TEXT = "The café by the Rhine opened in 1921."


def pdf(*pages):
    """A page with no text holds only a picture, as a scan does."""
    file = io.BytesIO()
    with rc_context({"pdf.fonttype": 42}), PdfPages(file) as book:
        for text in pages:
            figure = Figure()
            figure.text(0, 0.5, text) if text else figure.figimage([[0, 1], [1, 0]])
            book.savefig(figure)
    return file.getvalue()


def locked(raw):
    writer, file = PdfWriter(clone_from=io.BytesIO(raw)), io.BytesIO()
    writer.encrypt("secret")
    writer.write(file)
    return file.getvalue()


def word(text, heading=None, cells=()):
    document, file = docx.Document(), io.BytesIO()
    if heading:
        document.add_heading(heading)
    document.add_paragraph(text)
    for cell, own in zip(
        cells and document.add_table(1, len(cells)).rows[0].cells, cells, strict=True
    ):
        cell.text = own
    document.save(file)
    return file.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def xlsx(**columns):
    pd.DataFrame(columns).to_excel(file := io.BytesIO())
    return file.getvalue()


def read(files, **settings):
    for name, content in files.items():
        (path := Path("docs", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_corpus(Corpus(path="docs", **settings))


SAVED = {
    "a.txt": lambda: TEXT,
    "NOTES": lambda: f"\ufeff{TEXT}\r\n",
    "windows.TXT": lambda: TEXT.encode("cp1252"),
    "wide.txt": lambda: TEXT.encode("utf-16"),
    "unmarked.txt": lambda: TEXT.encode("utf-16-le"),
    "decomposed.txt": lambda: TEXT.replace("é", "e\u0301"),
    "terminal.txt": lambda: f"\x1b[32m{TEXT}\x1b[0m ".replace(" ", "\xa0"),
    "a.txt.gz": lambda: gzip.compress(TEXT.encode()),
    "a.md": lambda: f"---\ntitle: Cafés\n---\n{TEXT}",
    "a.html": lambda: (
        "<title>x</title><script>y</script><nav>Home</nav>"
        "<p>The caf&eacute; by\n the <b>Rhine</b> opened in 1921."
    ),
    "mac.html": lambda: f"<meta charset=macintosh><p>{TEXT}".encode("mac_roman"),
    "a.pdf": lambda: pdf(TEXT),
    "a.docx": lambda: word(TEXT),
    "a.jsonl": lambda: json.dumps({"id": 1, "text": TEXT}),
    "a.json": lambda: json.dumps({"data": [{"title": "t", "paragraphs": [{"context": TEXT}]}]}),
    "a.csv": lambda: f"id;Content\r\n1;{TEXT}\r\n;\r\n".encode("cp1252"),
    "a.xlsx": lambda: xlsx(text=[TEXT]),
    "a.parquet": lambda: parquet(body=[TEXT]),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_document_reads_the_same_however_it_was_saved(name):
    (document,), (passage,) = read({name: SAVED[name]()})
    assert (passage.text, passage.source.partition("#")[0], document.problem) == (TEXT, name, None)


def test_what_a_pdf_raises_or_lowers_does_not_run_into_its_number():
    _, (passage,) = read({"a.pdf": pdf("About $10^6$ cells, or 101$_2$, in 1932$^{14}$.")})
    assert passage.text == "About 10^6 cells, or 101_2, in 1932^{14}."


def test_markdown_that_opens_with_a_rule_keeps_its_text():
    text = "---\n" + "A line of a poem\n" * 40 + TEXT
    assert [passage.text for passage in read({"a.md": text})[1]] == [text]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Die Brücke über den Fluss kostete £40, und « voilà »: São João."),
        ("cp1250", "Wisła jest najdłuższą rzeką w Polsce i płynie przez Kraków oraz Warszawę."),
        ("cp1251", "Волга является самой длинной рекой и впадает в Каспийское море."),
        ("shift_jis", "富士山は日本で最も高い山であり、静岡県と山梨県にまたがっている。"),
        ("gb18030", "长江是中国最长的河流。它全长约六千三百公里。它流经十一个省份。"),
    ],
)
def test_an_encoding_is_guessed_and_the_guess_is_on_record(encoding, text):
    documents, passages = read({"a.txt": text.encode(encoding)})
    assert passages[0].text == text and documents[0].encoding


def test_headings_and_tables_keep_their_shape_and_wrapped_lines_are_joined():
    page = "<h2>Rates</h2><p>Daily.</p><table><tr><td>car</td><td>4</td></tr></table>"
    wrapped = "A line that is long enough to have been wrapped by\nan editor.\n- one\n- two"
    _, passages = read(
        {"a.html": page, "b.docx": word("Weekly.", "Rates", ["van", "9"]), "c.txt": wrapped}
    )
    assert [passage.text for passage in passages] == [
        "## Rates\n\nDaily.\n\ncar | 4",
        "# Rates\n\nWeekly.\n\nvan | 9",
        wrapped.replace("by\n", "by "),
    ]


def test_every_file_that_is_not_read_is_listed_with_its_cause(monkeypatch):
    monkeypatch.setattr("coevo_core.data.rows.MAX_BYTES", 2**20)
    faulty = {
        ".git/HEAD": ("x", "hidden"),
        "blank.txt": (" \n", "empty"),
        "broken.docx": (word(TEXT)[:900], "no docx file"),
        "broken.pdf": (b"%PDF-1.4 and no more", "damaged"),
        "cut.jsonl": ('{"text": "a', "not JSON"),
        "half.pdf": (pdf("Only this page has text.", None), "no text on page 2"),
        "holes.jsonl": ('{"text": "One row."}\n{"text": null, "id": 2}', "line 2 has no text"),
        "huge.txt": ("a " * 2**20, "limit of 1 MB"),
        "locked.pdf": (locked(pdf(TEXT)), "password"),
        "noise.txt": (bytes(range(256)) * 9, "not text"),
        "photo.png": (b"\x89PNG", ".png files are not read"),
        "prices.csv": ("item,price\npen,3", "corpus.text_column"),
        "scan.pdf": (pdf(None), "OCR"),
        "script.html": ("<script>x</script>", "no text"),
    }
    Path("docs").mkdir()
    Path("docs/gone.txt").symlink_to("nowhere")
    Path("docs/loop").symlink_to(".")
    documents, passages = read({name: content for name, (content, _) in faulty.items()})
    causes = {name.partition("/")[0]: cause for name, (_, cause) in faulty.items()}
    causes |= {"gone.txt": "broken link", "loop": "not followed"}
    found = {one.source: one.problem for one in documents if one.problem}
    assert found.keys() == causes.keys()
    assert {name: found[name] for name in causes if causes[name] not in found[name]} == {}
    assert [passage.text for passage in passages] == ["Only this page has text.", "One row."]


def test_duplicates_go_and_whole_documents_are_held_out():
    files = {
        f"{n:02}.txt": f"Part one of {n}. " * 5 + "\n\n" + f"Part two of {n}. " * 5
        for n in range(40)
    }
    documents, passages = read(
        files | {"copy.txt": files["00.txt"].upper()}, passage_characters=100
    )
    assert (documents[-1].passages, documents[-1].duplicates, len(passages)) == (0, 2, 80)
    held = {one.source for one in documents if one.held_out}
    assert 1 <= len(held) <= 10
    assert all(passage.held_out == (passage.source in held) for passage in passages)
    more, _ = read({"new.txt": "Another document."})
    assert {one.source for one in more if one.held_out} - {"new.txt"} == held
    assert not any(one.held_out for one in read({}, held_out=0.0)[0])
    assert not all(one.held_out for one in read({}, held_out=0.9999)[1])


@pytest.mark.parametrize(
    "mark", ["Kew's", '"Kew"', "[Kew]", "*Kew*", "`Kew`", "<Kew>", "Kew -- or"]
)
def test_no_mark_within_a_sentence_is_a_boundary(mark):
    sentence = f"The ferry sails from {mark} old pier at nine."
    passages = split(" ".join([sentence] * 9), 120)
    assert all(one.startswith("The ferry") and one.endswith("nine.") for one in passages)


def test_passages_end_where_sentences_do_and_a_heading_stays_with_its_text():
    passages = split(
        "# Ferries\n\n" + "The ferry sails at noon. " * 30 + "\n\n# Fares\n\nIt is free.", 200
    )
    assert passages[0].startswith("# Ferries\n\nThe ferry")
    assert all(passage.endswith(".") for passage in passages)


@given(
    st.lists(
        st.sampled_from(["word ", "End. ", "\n", "\n\n", "# ", "- ", "字", "x" * 150, " " * 800]),
        max_size=200,
    )
)
def test_splitting_loses_no_letter_and_keeps_to_the_limit(pieces):
    text, passages = "".join(pieces), split("".join(pieces), 100)
    assert [*filter(str.isalpha, "".join(passages))] == [*filter(str.isalpha, text)]
    assert all(len(passage) <= 100 for passage in passages)


@pytest.mark.parametrize(
    "parts",
    [["語"], ["no ", "full ", "stop "], ["Café 😀 ", "End. ", "word ", "\n", "\n\n", " " * 500]],
    ids=["no spaces", "no full stops", "wide gaps"],
)
def test_a_long_text_is_cut_where_it_would_be_if_it_were_split_at_once(parts, monkeypatch):
    text = "".join(random.Random(0).choices(parts, k=5000))
    in_windows = split(text, 100)
    monkeypatch.setattr("coevo_core.corpus.passages.WINDOW", len(text))
    assert len(in_windows) > 30
    assert in_windows == split(text, 100)


def test_a_gap_is_a_name_or_a_number_from_its_passage():
    _, passages = read_corpus(Corpus())
    items = cloze(passages)
    assert len(items) == len(passages)
    for item in items:
        assert item.question.partition("? ")[2].replace(GAP, item.answer) in item.passage
        assert item.answer not in item.question


def test_search_ranks_by_stems_and_hides_held_out_documents_from_training():
    texts = [
        "Ferries sail daily.",
        "The ferry to Oslo sails at noon.",
        "Bread is baked.",
        "富士山は高い",
    ]
    library = Library([Passage(0, f"{n}", "s", text, n == 1) for n, text in enumerate(texts)])

    def found(*arguments):
        return [passage.passage_id for passage in library.search(*arguments)]

    assert found("Oslo ferry", 3, True) == ["1", "0"]
    assert (found("Oslo ferry", 3), found("Oslo ferry", 1, True), found("富士", 3)) == (
        ["0"],
        ["1"],
        ["3"],
    )
    assert found("", 3) == found("the of", 3) == found("unheard", 3) == []


@needs_shared
def test_bm25_finds_most_of_squads_passages_among_its_first_three():
    source = str(SHARED / "qa/squad_dev.json")
    documents, passages = read_corpus(Corpus(path=source, passage_characters=10_000))
    assert (len(documents), len(passages)) == (48, 2067)
    library, items = Library(passages), load_items(source, {})[::10]
    hits = [
        item.passage[:60] in str([p.text for p in library.search(item.question, 3, True)])
        for item in items
    ]
    assert sum(hits) > 0.8 * len(items)


def test_bad_corpora_are_refused_before_a_workspace_is_made(cli):
    def refusal(path, folder="w"):
        return cli("init", folder, "--recipe", "spice", *sets(f"corpus.path={path}"), code=2).stderr

    assert "no folder or file 'nowhere'" in refusal("nowhere")
    Path("docs").mkdir()
    assert "docs has no text" in refusal("docs")
    Path("docs/scan.pdf").write_bytes(pdf(None))
    assert "scan.pdf: it has no text layer" in refusal("docs")
    assert "holds the workspace" in refusal("docs", "docs/w")
    Path("docs/moved.txt").symlink_to("nowhere")
    assert "DVC cannot track docs/moved.txt" in refusal("docs")
    assert "no corpus to search" in cli("init", "w", *sets("eval.context=search"), code=2).stderr
    assert not Path("w").exists()
    with pytest.raises(InputError, match="no sentence"):
        cloze([Passage(0, "1", "s", "Short.")])


def test_the_search_command_shows_passages_and_measures_recall(cli, random_model):
    cli(
        "init",
        "w",
        "--recipe",
        "dr_zero",
        *sets(
            f"model.name={random_model}",
            "tools.turns=1",
            "tools.result_tokens=8",
            "challenger.passage_tokens=8",
            "prompts.style=paper",
        ),
    )
    (row,) = json.loads(cli("search", "boiling water", "--format", "json").stdout)
    assert (row["source"], row["text"][:13]) == ("Water", "Water is made")
    assert json.loads(cli("search", "zzz", "--format", "json").stdout) == []
    Path("q.jsonl").write_text(
        "\n".join(
            json.dumps({"question": text, "answer": "100", "context": row["text"], "title": "x"})
            for text in ("boiling water", "Rome")
        )
    )
    (found,) = json.loads(cli("search", "--questions", "q.jsonl", "--format", "json").stdout)
    assert (found["passages"], found["recall@1"]) == (24, 0.5)
    assert "has no passage" in cli("search", "--questions", "word_problems", code=2).stderr


def run_round_0():
    """Returns the stages that had to run."""
    ran = []
    for node in Pipeline(Params.read()).nodes:
        if not (node.round or node.stage.name == "track" or staleness.bring_up_to_date(node)):
            assert main(node.arguments) == 0
            staleness.record(node)
            ran.append(node.stage.name)
    return [name for name in ran if not name.startswith("check")]


def test_a_changed_document_makes_only_its_readers_stale(cli, select, random_model):
    read(
        {f"{town}.txt": f"The old bridge of {town} was built in 1850." for town in ("Bern", "Linz")}
    )
    Path("own.csv").write_text(
        "question,answer,source\nWhen was it built?,1850,Bern.txt\nWhere?,in Linz,Linz\n"
    )
    models = (f"{key}={random_model}" for key in ("model.name", "embeddings.model"))
    cli(
        "init",
        "w",
        "--recipe",
        "spice",
        *sets("corpus.path=docs", "eval.datasets=own.csv", f"compute.device={DEVICE}", *models),
    )
    assert run_round_0() == ["load_corpus", "load_data", "pin_model", "evaluate"]
    assert {row["dataset"] for row in select("from scores")} == {
        "own_trained",
        "own_held_out",
        "average",
    }

    Path("../docs/photo.png").write_bytes(b"\x89PNG")
    assert planned(cli)[0] == "load_corpus_0"
    assert run_round_0() == ["load_corpus"]
    assert select("select source from documents where problem is not null") == [
        {"source": "photo.png"}
    ]
    Path("../docs/Bern.txt").write_text("The new bridge of Bern was built in 1990.")
    assert run_round_0() == ["load_corpus", "load_data"]

    change("eval.context=search", "retrieval.method=dense")
    assert run_round_0() == ["load_data", "embed_corpus", "evaluate"]
    Path("../docs/Linz.txt").write_text("Linz has a castle.")
    assert run_round_0() == ["load_corpus", "load_data", "embed_corpus", "evaluate"]
    pipeline = Pipeline(Params.read())
    library = Job(pipeline.find("evaluate", 0).stage, 0, pipeline.recipe).recipe.tables.library
    for passage in library.passages:
        assert library.search(passage.text, 1, held_out=True) == [passage]
