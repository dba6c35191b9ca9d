"""The deployments behind `coevo ui`, started from Chromium and through Prefect's API."""

import json
import shutil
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

from flows.servers import free_port

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed"),
]
MINUTES = 120_000


@pytest.fixture(scope="module")
def ui(tmp_path_factory, playing_model):
    folder, port = tmp_path_factory.mktemp("ui") / "R&D run", free_port()
    shell("coevo", *init_arguments(folder, playing_model, "rounds=0"), cwd=folder.parent)
    ports = ["--prefect-port", str(port), "--mlflow-port", str(free_port())]
    # Prefect's own client tries again when the server answers that its database is busy.
    api = PrefectHttpxSyncClient(
        base_url=f"http://127.0.0.1:{port}/api", trust_env=False, raise_on_all_errors=False
    )

    def read(kind):
        return api.post(f"{kind}/filter").json()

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
            wait_until(lambda: len(read("deployments")) == 3)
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
        expect(page.get_by_text("Default").first).to_be_visible(timeout=MINUTES)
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
    assert {one["name"] for one in found["experiments"]} == {"Default", "own"}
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


def test_a_filled_form_runs_and_its_page_shows_the_results(ui):
    with signed_in(ui.link, f"{ui.address}/dashboard") as page:
        page.goto(f"{ui.address}/deployments/deployment/{ui.deployment('evolve')['id']}/run")
        expect(page.get_by_text("Finished ones are not run again")).to_be_visible(timeout=MINUTES)
        expect(page.get_by_role("spinbutton").first).to_have_value("0")
        page.get_by_role("spinbutton").first.fill("1")
        page.get_by_role("textbox").last.fill("filter.high=1 'challenger.stop=the end'")
        page.get_by_role("button", name="Submit").click()
        (run,) = wait_until(lambda: [r for r in ui.read("flow_runs") if r["deployment_id"]])
        assert ui.ending(run["id"])["type"] == "COMPLETED"
        page.goto(f"{ui.address}/runs/flow-run/{run['id']}")
        expect(page.get_by_text("round 0 evaluate")).to_be_visible(timeout=MINUTES)
    shown = {one["key"]: one["data"] for one in reversed(ui.read("artifacts")) if one["key"]}
    assert json.loads(shown["questions"])[0]["reason"] == "kept"
    assert "word_problems" in shown["scores"]
    link = httpx.URL(shown["mlflow"].partition("(")[2].rstrip(")"))
    logged = link.join(f"/api/2.0/mlflow/runs/get?run_id={link.fragment.rpartition('/')[2]}")
    data = httpx.get(logged, auth=("", ui.secret), trust_env=False).json()["run"]["data"]
    assert {"key": "challenger.stop", "value": '["the end"]'} in data["params"]
    wait_until(lambda: ui.deployment("evolve")["parameters"]["rounds"] == 1)


def test_evaluate_shows_a_table_and_a_bad_value_fails_with_its_cause(ui):
    assert ui.ending(ui.start("evaluate", model="base", limit=2))["type"] == "COMPLETED"
    (table,) = [one["data"] for one in ui.read("artifacts") if one["key"] == "evaluation"]
    assert json.loads(table)[0]["data set"] == "word_problems (2)"
    before = (ui.folder / "params.yaml").read_text()
    failed = ui.ending(ui.start("evolve", other_settings="filter.lo=1"))
    assert "Did you mean 'filter.low'?" in failed["message"]
    assert (ui.folder / "params.yaml").read_text() == before


def test_cancel_ends_every_process_and_the_next_run_goes_on(ui):
    def family():
        return {one.pid for one in psutil.Process(ui.server.pid).children(recursive=True)}

    run = ui.start("evolve", rounds=1, other_settings="train_challenger.batches=9999")
    wait_until(lambda: list(Path(ui.folder, ".coevo/work").glob("train_challenger-1/*/check*")))
    stage = max(family())
    ui.api.post(f"flow_runs/{run}/set_state", json={"state": {"type": "CANCELLING"}})
    assert ui.ending(run)["type"] == "CANCELLED"
    wait_until(lambda: not psutil.pid_exists(stage), seconds=30)

    again = ui.start("evolve", rounds=0, other_settings="train_challenger.batches=1")
    assert ui.ending(again)["type"] == "COMPLETED"
    assert ui.ending(ui.start("one_more_round"))["type"] == "COMPLETED"
    assert "rounds: 1 " in (ui.folder / "params.yaml").read_text()
    assert (ui.folder / "rounds/1/scores.parquet").exists()


def test_a_run_in_another_workspace_reaches_both_servers_by_their_addresses(ui, playing_model):
    shell("coevo", *init_arguments("other", playing_model, "rounds=0"), cwd=Path.cwd())
    named = {"PREFECT_API_URL": f"{ui.address}/api", "MLFLOW_TRACKING_URI": ui.mlflow}
    before = len(ui.read("flow_runs"))
    assert "not updated" not in shell("coevo", "run", cwd=Path("other"), env=named).stderr
    assert len(ui.read("flow_runs")) > before
    address = f"{ui.mlflow}/api/2.0/mlflow/experiments/get-by-name?experiment_name=other"
    assert httpx.get(address, auth=("", ui.secret), trust_env=False).is_success
