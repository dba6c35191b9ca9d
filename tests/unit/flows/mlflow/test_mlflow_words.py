"""The names, descriptions and timings that MLflow is given, apart from any database."""

import html
import re
from dataclasses import replace

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coevo_core.hashing import digest
from flows.mlflow import outage
from flows.mlflow.address import without_passwords
from flows.mlflow.descriptions import snippet
from flows.mlflow.names import Traits, run_names
from flows.mlflow.notes import plain, revised
from flows.results.timings import Invocation, StageSpan, busy, training_spans, until_round
from flows.workspace.servers import mlflow_link

SETTINGS = {"seed": "0", "a.low": "0.3", "a.high": "0.9", "b.kl": "0", "sets": '["gsm8k"]'}
BASE = Traits("r_zero", "none", SETTINGS, {"code": "c", "tests": "t", "data": "d"}, 2)


def having(**settings):
    return replace(BASE, settings=SETTINGS | {k.replace("_", "."): v for k, v in settings.items()})


def knowing(**facts):
    return replace(BASE, facts=BASE.facts | facts)


@pytest.mark.parametrize(
    ("others", "names"),
    [
        ([], ["r_zero"]),
        ([having(seed="1")], ["seed=0", "seed=1"]),
        ([replace(BASE, control="format_only")], ["r_zero", "control: format_only"]),
        ([replace(BASE, recipe="ttrl", settings={"seed": "5"})], ["r_zero", "ttrl"]),
        ([having(sets='["../my/a.csv", "math"]')], ["sets=gsm8k", "sets=a.csv+math"]),
        ([having(sets="[]")], ["sets=gsm8k", "sets=none"]),
        ([knowing(tests="u")], ["original test questions", "changed test questions"]),
        ([knowing(data="e")], ["original training data", "changed training data"]),
        (
            [knowing(code="d"), knowing(code="e")],
            ["original code", "changed code", "changed code (2)"],
        ),
        ([replace(BASE, rounds=1)], ["r_zero, rounds=2", "r_zero, rounds=1"]),
        ([replace(BASE)], ["r_zero", "r_zero, repeat 1"]),
        ([replace(having(seed="1"), facts={"tests": "u"})], ["seed=0", "seed=1"]),
        (
            [having(seed="1"), having(a_low="0"), having(a_high="1"), having(b_kl="1")],
            ["a.high=0.9, a.low=0.3, b.kl=0, seed=0", "seed=1", "a.low=0", "a.high=1", "b.kl=1"],
        ),
    ],
)
def test_a_name_says_what_sets_a_run_apart(others, names):
    assert run_names([BASE, *others]) == names


values = st.sampled_from(["0", "1", "a/x", "b/x", "long " * 20, "long " * 21])
settings = st.fixed_dictionaries(dict.fromkeys("abcde", values))


@given(st.lists(settings, min_size=1, max_size=6, unique_by=digest))
def test_runs_with_other_settings_are_named_by_them(all_settings):
    names = run_names([replace(BASE, settings=own) for own in all_settings])
    assert len(set(names)) == len(names) and not any("repeat" in name for name in names)


@given(st.lists(st.sampled_from([*"*_[]()<>!#&|~\\\n a:/@$", "www.", "http", "<!-- -->"])))
def test_any_text_stays_text(pieces):
    shown = plain(text := "".join(pieces))
    assert html.unescape(shown) == " ".join(without_passwords(text).split())
    assert not re.search(r"[*\[\]<>#|~\\\n$@]|:/|www\.|\b_", re.sub(r"&#\d+;", " ", shown))


def test_a_description_is_revised_in_parts_until_the_user_edits_it():
    note = revised(revised(None, {1: "verdict"}), {0: "failed"})
    assert note.index("failed") < note.index("verdict")
    assert revised(note, {0: "failed"}) is None
    assert "failed" not in (finished := revised(note, {0: ""})) and "verdict" in finished
    for edited in ("Mine.", f"Mine. {note}", f"{note} Mine.", note.replace("verdict", "win")):
        assert revised(edited, {0: "running"}) is None


@pytest.mark.parametrize(
    "uri",
    [
        "http://me:s3cr%40t@127.0.0.1:5000",
        "https://me:s3cr@t@127.0.0.1/path",
        "http://me:s3cr#t@127.0.0.1:1",
        "http://me:12/s3cr@127.0.0.1:1",
        "postgresql://me:s3cr%40t@127.0.0.1/db",
        "postgresql://127.0.0.1/db?password=s3cr",
    ],
)
def test_no_password_is_shown(monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    shown = without_passwords(f"no answer from {uri}/api") + snippet("solver", "m/1")
    assert "s3cr" not in shown + mlflow_link() and "127.0.0.1" in shown


def test_a_stage_lasts_as_long_as_its_tries_and_a_run_leaves_out_later_rounds():
    def invocation(plan, *stages):
        spans = [
            StageSpan(round=n, name=f"train {n}", start=a, end=b, is_done=bool(made), weights=made)
            for n, a, b, made in stages
        ]
        times = {"start": spans[0].start, "end": spans[-1].end}
        return Invocation(plan=plan, rounds=2, pid=1, born=0, stages=spans, **times)

    first, other = invocation("p", (1, 0, 5, None)), invocation("q", (1, 20, 90, None))
    second = invocation("p", (1, 100, 103, "w1"), (2, 104, 110, "w2"))
    spent = [busy(training_spans(made, [first, other, second])) for made in ("w1", "w2", "w3")]
    assert spent == [8, 6, 0]
    assert [busy(until_round(last, [first, second])) for last in (1, 2)] == [9, 15]


def test_a_command_is_abandoned_only_once_its_process_is_gone():
    ours = Invocation.of(psutil.Process(), "plan", 1)
    assert not ours.is_abandoned
    assert ours.model_copy(update={"born": 0}).is_abandoned  # another process has its id now
    assert not ours.model_copy(update={"born": 0, "host": "other"}).is_abandoned
    assert ours.model_copy(update={"host": "other", "end": 0}).is_abandoned


def test_an_outage_is_waited_for_at_the_start_and_the_end_and_then_rarely(monkeypatch, caplog):
    clock, tries = [0], []
    monkeypatch.setattr(outage, "time", lambda: clock[0])

    def hang():
        tries.append(clock[0])
        clock[0] += 15
        raise TimeoutError

    for insist in (False, False, False, True, False, True):
        outage.despite_outage(hang, insist)
    assert tries == [0, 15] and caplog.text.count("MLflow was not updated") == 2
    clock[0] = 400
    for _ in range(2):
        outage.despite_outage(lambda: tries.append("back"), insist=False)
    assert tries[2:] == ["back", "back"]
