"""The deployments behind `coevo ui`, started from Chromium and through Prefect's API."""

import json
import logging
import re
import shutil
import signal
import subprocess
from base64 import b64encode
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import httpx
import psutil
import pytest
from helpers import BIN, init_arguments, shell, wait_until
from playwright.sync_api import expect, sync_playwright
from prefect.client.base import PrefectHttpxSyncClient

from coevo_core.config import params_file
from flows.workspace.servers import free_port

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed"),
]
MINUTES = 120_000
MARKUP = "the *end* <b>of</b> [it](x)"
# Whether a page can read the stored password, and whether it can call the API.
REACH = """async () => [
    await (async () => !!localStorage.length)().catch(() => false),
    await fetch("/api/admin/version").then((answer) => answer.ok, () => false),
]"""


@pytest.fixture(scope="module")
def ui(tmp_path_factory, playing_model):
    folder = tmp_path_factory.mktemp("ui") / "R&D run"
    shell("coevo", *init_arguments(folder, playing_model, "rounds=0"), cwd=folder.parent)
    with serving(folder) as found:
        yield found


@contextmanager
def serving(folder):
    port = free_port()
    ports = ["--prefect-port", str(port), "--mlflow-port", str(free_port())]
    # Prefect's own client tries again when the server answers that its database is busy.
    api = PrefectHttpxSyncClient(
        base_url=f"http://127.0.0.1:{port}/api", trust_env=False, raise_on_all_errors=False
    )

    def read(kind, **filters):
        return api.post(f"{kind}/filter", json=filters).json()

    def of_run(kind, run):
        return read(kind, **{kind: {"flow_run_id": {"any_": [run]}}})

    def tags(run):
        return " | ".join(api.get(f"flow_runs/{run}").json()["tags"])

    def logged(run, text):
        return wait_until(lambda: [one for one in of_run("logs", run) if text in one["message"]])

    def set_state(run, type):
        api.post(f"flow_runs/{run}/set_state", json={"state": {"type": type}}).raise_for_status()

    def retry(run):
        set_state(run, "SCHEDULED")
        return ending(run)

    def settings():
        return params_file.parse((folder / "params.yaml").read_text())

    def edit(**changes):
        (file := folder / "params.yaml").write_text(params_file.edit(file.read_text(), changes))

    def deployment(flow):
        return next(one for one in read("deployments") if one["entrypoint"].endswith(flow))

    def start(flow, **parameters):
        path = f"deployments/{deployment(flow)['id']}/create_flow_run"
        return api.post(path, json={"parameters": parameters}).raise_for_status().json()["id"]

    def ending(run):
        def ended():
            state = api.get(f"flow_runs/{run}").json()["state"]
            return state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and state

        return wait_until(ended)

    command = [BIN / "coevo", "ui", *ports]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server, api:
        try:
            link, mlflow_link = (server.stdout.readline().split()[1] for _ in range(2))
            address, mlflow = (one.partition("/sign-in")[0] for one in (link, mlflow_link))
            secret = (folder / ".coevo/prefect-secret").read_text()
            api.headers["Authorization"] = f"Basic {b64encode(secret.encode()).decode()}"
            yield SimpleNamespace(**locals())
        finally:
            server.terminate()


@contextmanager
def signed_in(link, landing):
    """In this browser, foreign.test is a name of this machine, as after DNS rebinding."""
    arguments = ["--host-resolver-rules=MAP foreign.test 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=arguments
        )
        page = browser.new_context().new_page()
        page.goto(link)
        page.wait_for_url(lambda url: url.startswith(landing) and "sign-in" not in url)
        yield page


@pytest.fixture
def other_port(tmp_path):
    """Serves a page, and notes the headers of each request for it."""
    heard = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            heard.append(self.headers)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(port=server.server_port, heard=heard)
        server.shutdown()


# Each way in which a page can send a request. It returns what the page could learn.
SEND = """async ([url, body]) => {
    const learnt = [], post = {method: "POST", credentials: "include"};
    for (const options of [
        {...post, body, headers: {"content-type": "application/json"}},
        {...post, body, mode: "no-cors"},
        {...post, body: new Blob([body]), mode: "no-cors"},
        {credentials: "include"},
    ]) learnt.push(await fetch(url, options).then((answer) => answer.ok, () => false));
    navigator.sendBeacon(url, new Blob([body]));
    const frame = document.body.appendChild(document.createElement("iframe"));
    const form = document.body.appendChild(document.createElement("form"));
    frame.contentWindow.name = form.target = url;
    Object.assign(form, {action: url, method: "POST", enctype: "text/plain"}).submit();
    await new Promise((done) => (frame.onload = done));
    return learnt;
}"""
LISTEN = """([url, token]) => new Promise((done) => {
    const socket = new WebSocket(url, "prefect");
    socket.onopen = () => socket.send(JSON.stringify({type: "auth", token}));
    socket.onmessage = (event) => done(JSON.parse(event.data).type);
    socket.onclose = () => done("closed");
})"""


def test_either_link_opens_its_pages_and_prefects_opens_both(ui):
    search = "/ajax-api/2.0/mlflow/experiments/search?max_results=1"
    with signed_in(ui.mlflow_link, ui.mlflow) as page:
        expect(page.get_by_text("No runs logged")).to_be_visible(timeout=MINUTES)
        assert "/experiments/1/runs" in page.url
    with signed_in(ui.link.replace("127.0.0.1", "localhost"), "http://localhost") as page:
        page.goto(f"{ui.address}/deployments".replace("127.0.0.1", "localhost"))
        expect(page.get_by_text("one more round").first).to_be_visible(timeout=MINUTES)
    with signed_in(ui.link, ui.address) as page:
        page.evaluate("(url) => (location = url)", ui.mlflow + search)  # as a link would
        expect(page.get_by_text("artifact_location")).to_be_visible(timeout=MINUTES)
        for address in (ui.address, ui.mlflow):
            page.goto(f"{address}/sign-in#stale")
            expect(page.get_by_text("out of date")).to_be_visible(timeout=MINUTES)


def test_a_page_on_another_port_can_do_nothing_though_the_browser_is_signed_in(ui, other_port):
    start = f"{ui.address}/api/deployments/{ui.deployment('evolve')['id']}/create_flow_run"
    create = f"{ui.mlflow}/ajax-api/2.0/mlflow/experiments/create"
    events = f"{ui.address}/api/events/out".replace("http", "ws")
    with signed_in(ui.link, ui.address) as page:
        assert page.evaluate(LISTEN, [events, ui.secret]) == "auth_success"
        assert page.evaluate(LISTEN, [events, "wrong"]) == "closed"
        for host in ("127.0.0.1", "localhost", "foreign.test"):
            page.goto(f"http://{host}:{other_port.port}/")
            assert not any(page.evaluate(SEND, [start, "{}"]))
            assert not any(page.evaluate(SEND, [create, '{"name": "foreign"}']))
            assert page.evaluate(LISTEN, [events, ui.secret]) == "closed"
        for address in (ui.address, ui.mlflow):
            assert page.goto(address.replace("127.0.0.1", "foreign.test")).status == 403
        page.goto(f"{ui.mlflow}/version")
        assert page.evaluate(SEND, [create, '{"name": "own"}'])[0]
        found = page.goto(create.replace("create", "search?max_results=9")).json()
    assert {one["name"] for one in found["experiments"]} == {"Default", "R_D_run", "own"}
    assert not ui.read("flow_runs")
    assert other_port.heard
    assert not any(one["authorization"] or one["cookie"] for one in other_port.heard)


def test_the_secret_is_only_in_its_owners_files(ui):
    for address in (f"{ui.address}/api/deployments/filter", f"{ui.mlflow}/graphql"):
        assert httpx.post(address, trust_env=False).status_code == 401
    files = (one for one in ui.folder.rglob("*") if one.is_file())
    holders = [one for one in files if ui.secret.encode() in one.read_bytes()]
    assert {(one.name, one.stat().st_mode & 0o777) for one in holders} == {
        ("prefect-secret", 0o600),
        ("mlflow-secret", 0o600),
    }
    for one in holders:
        subprocess.run(["git", "check-ignore", "-q", one], cwd=ui.folder, check=True)
    family = psutil.Process(ui.server.pid).children(recursive=True)
    assert not any(ui.secret in " ".join(one.cmdline()) for one in family)


def test_a_form_changes_what_was_typed_and_its_run_ends_with_one_summary(ui):
    with signed_in(ui.link, f"{ui.address}/dashboard") as page:
        page.goto(f"{ui.address}/deployments/deployment/{ui.deployment('evolve')['id']}/run")
        expect(page.get_by_text("Now 0. How many")).to_be_visible(timeout=MINUTES)
        ui.edit(seed=5)  # while the form is open
        page.get_by_role("spinbutton").last.fill("7")
        page.get_by_role("spinbutton").last.fill("")
        page.get_by_role("spinbutton").first.fill("1")
        page.get_by_role("textbox").last.fill(f"filter.high=1 challenger.stop={MARKUP}")
        page.get_by_role("button", name="Submit").click()
        (run,) = wait_until(lambda: [r["id"] for r in ui.read("flow_runs") if r["deployment_id"]])
        assert ui.ending(run)["message"] == "Verdict: inconclusive."
        assert (ui.settings()["seed"], ui.settings()["challenger"]["stop"]) == (5, [MARKUP])
        assert ui.logged(run, "changed rounds from 0 to 1")
        assert ui.logged(run, "Alarm in round 1")[0]["level"] == logging.WARNING

        page.goto(f"{ui.address}/runs/flow-run/{run}")
        expect(page.get_by_text("verdict: inconclusive")).to_be_visible(timeout=MINUTES)
        (card,) = ui.of_run("artifacts", run)
        page.goto(f"{ui.address}/artifacts/artifact/{card['id']}")
        expect(page.get_by_text(f'to ["{MARKUP}"]')).to_be_visible(timeout=MINUTES)
        expect(page.get_by_text("), inconclusive")).to_be_in_viewport(ratio=1)
        link = httpx.URL(page.get_by_text("this run in MLflow").get_attribute("href"))
        with page.context.expect_page() as opened:
            page.get_by_text("Read the report").click()
        expect(opened.value.get_by_text("inconclusive").first).to_be_visible(timeout=MINUTES)
        assert opened.value.evaluate(REACH) == [False, False]
        report = opened.value.url
    assert httpx.get(report, trust_env=False).status_code == 401
    kept = httpx.get(report, auth=("", ui.secret), trust_env=False)
    assert kept.content == (ui.folder / "report.html").read_bytes()
    id = link.fragment.partition("?")[0].rpartition("/")[2]
    logged = link.join(f"/api/2.0/mlflow/runs/get?run_id={id}")
    data = httpx.get(logged, auth=("", ui.secret), trust_env=False).json()["run"]["data"]
    assert {"key": "challenger.stop", "value": f'["{MARKUP}"]'} in data["params"]
    (first,) = (one for one in ui.read("artifacts") if one["key"] == "round-1")
    assert "Sample questions" in first["data"]
    wait_until(lambda: "Now **5**" in str(ui.deployment("evolve")["parameter_openapi_schema"]))


def test_evaluate_shows_a_table_and_a_bad_value_fails_with_its_cause(ui):
    run = ui.start("evaluate", model="base", limit=2)
    assert ui.ending(run)["type"] == "COMPLETED"
    (table,) = ui.of_run("artifacts", run)
    assert json.loads(table["data"])[0]["data set"] == "word_problems (2)"
    before = ui.settings()
    failed = ui.ending(run := ui.start("evolve", seed=9, other_settings="filter.lo=1"))
    assert failed["message"] == "unknown key 'filter.lo'. Did you mean 'filter.low'?"
    assert ui.logged(run, "Finished in state") and "Traceback" not in str(ui.of_run("logs", run))
    (card,) = ui.of_run("artifacts", run)
    assert "filter.lo" in card["description"] and "finished under" in card["data"]
    assert ui.settings() == before


def test_cancel_ends_every_process_and_a_retry_undoes_no_later_change(ui):
    def family():
        return {one.pid for one in psutil.Process(ui.server.pid).children(recursive=True)}

    run = ui.start("evolve", rounds=1, other_settings="train_challenger.batches=9999")
    wait_until(
        lambda: re.search(r"round 1 train_challenger, \d+/9,999 steps, .* left", ui.tags(run))
    )
    stage = max(family())
    ui.set_state(run, "CANCELLING")
    assert ui.ending(run)["type"] == "CANCELLED"
    wait_until(lambda: not psutil.pid_exists(stage), seconds=30)
    assert "now:" not in ui.tags(run)

    ui.edit(train_challenger={"batches": 1}, rounds=0)
    assert ui.retry(run)["type"] == "COMPLETED"
    assert (ui.settings()["rounds"], ui.settings()["train_challenger"]["batches"]) == (0, 1)
    assert ui.logged(run, "train_challenger.batches has been changed since")
    below = ui.read("flow_runs", flow_runs={"parent_flow_run_id": {"any_": [run]}})
    assert sorted(one["name"] for one in below) == ["round 0", "round 0", "round 1"]


def test_a_retry_of_one_more_round_aims_at_the_same_round(ui):
    ui.edit(rounds=0)
    run = ui.start("one_more_round")
    assert ui.ending(run)["type"] == "COMPLETED"
    assert ui.retry(run)["type"] == "COMPLETED"
    assert ui.settings()["rounds"] == 1
    (card,) = ui.of_run("artifacts", run)  # the retry had nothing to do
    assert re.findall(r"(?m)^\| (\d) \|", card["data"]) == ["0", "1"]


def test_a_run_in_another_workspace_reaches_both_servers_by_their_addresses(ui, playing_model):
    shell("coevo", *init_arguments("other", playing_model, "rounds=0"), cwd=Path.cwd())
    named = {"PREFECT_API_URL": f"{ui.address}/api", "MLFLOW_TRACKING_URI": ui.mlflow}
    before = len(ui.read("flow_runs"))
    assert "not updated" not in shell("coevo", "run", cwd=Path("other"), env=named).stderr
    assert len(ui.read("flow_runs")) > before
    address = f"{ui.mlflow}/api/2.0/mlflow/experiments/get-by-name?experiment_name=other"
    assert httpx.get(address, auth=("", ui.secret), trust_env=False).is_success


def test_after_a_stop_no_run_seems_alive_and_none_starts_by_itself(ui, tmp_path):
    running = ui.start("evolve", rounds=1, other_settings="train_challenger.batches=9999")
    wait_until(lambda: "steps" in ui.tags(running))
    queued = ui.start("one_more_round")
    ui.server.send_signal(signal.SIGINT)
    ui.server.wait()
    with serving(ui.folder.rename(tmp_path / "moved")) as again:
        states = {one["id"]: one["state_type"] for one in again.read("flow_runs")}
        assert (states[running], states[queued]) == ("CRASHED", "CANCELLED")
        assert not {*states.values()} & {"RUNNING", "PENDING", "SCHEDULED"}
        assert "now:" not in again.tags(running)
        assert [one["name"] for one in again.read("deployments")] == ["moved"] * 3
