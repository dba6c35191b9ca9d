"""The gate in front of the servers, and their secrets. test_ui.py tries them in a browser."""

import asyncio
import os
from pathlib import Path

import httpx
import pytest

from flows.access.credentials import kept, secret_of, sign_in_link
from flows.access.gate import Gate
from flows.prefect.server import prefect_api
from flows.workspace.servers import free_port

OWN = "http://127.0.0.1:5000"
RIGHT = ("coevo", "secret")


def status(path="/api", method="GET", auth=RIGHT, **headers):
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    async def ask():
        transport = httpx.ASGITransport(Gate(app, "MLflow", "secret"))
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        async with httpx.AsyncClient(transport=transport, auth=auth) as client:
            return await client.request(method, OWN + path, headers=named)

    return asyncio.run(ask()).status_code


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"origin": OWN, "sec_fetch_site": "same-origin"},
        {"host": "localhost:8000", "origin": "http://localhost:8000"},
        {"sec_fetch_site": "cross-site", "sec_fetch_dest": "document"},
    ],
)
def test_scripts_own_pages_tunnels_and_links_pass(headers):
    assert status(**headers) == 204


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "foreign.test:5000"},
        {"host": "localhost.foreign.test"},
        {"origin": "http://127.0.0.1:5001"},
        {"origin": "http://localhost:5000"},
        {"origin": "null"},
        {"sec_fetch_site": "same-site", "sec_fetch_dest": "image"},
        {"sec_fetch_site": "same-site", "sec_fetch_dest": "iframe"},
    ],
)
def test_foreign_hosts_and_pages_are_refused_even_with_the_secret(headers):
    assert status(**headers) == status("/health", **headers) == 403


def test_only_the_health_check_and_the_sign_in_page_need_no_secret():
    assert (status("/health", auth=None), status("/sign-in", auth=None)) == (204, 200)
    assert status("/health", "POST", auth=None) == status("/health/x", auth=None) == 401
    assert status(auth=("coevo", "secre")) == status(auth=("secret", "")) == 401
    assert status(auth=None, authorization="Basic a") == status(auth=None, cookie="secret") == 401


def test_a_secret_is_kept_closed_whatever_lay_there_and_then_removed():
    (path := Path("secret")).write_text("old")
    path.chmod(0o666)
    with kept("new", path):
        assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
    assert not path.exists()


def test_no_secret_goes_to_a_server_that_is_not_coevos():
    for address in (f"http://127.0.0.1:{free_port()}", "http://localhost:x", "sqlite:///a.db", ""):
        assert (secret_of(address), sign_in_link(address)) == ("", address)


@pytest.mark.slow
def test_the_temporary_server_of_a_run_is_closed_to_others_too(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with prefect_api(), httpx.Client(trust_env=False) as client:
        url = f"{os.environ['PREFECT_API_URL']}/flows/filter"
        assert os.environ["PREFECT_API_AUTH_STRING"] == Path(".coevo/prefect-secret").read_text()
        assert client.post(url).status_code == 401
        assert client.post(url, headers={"origin": "http://127.0.0.1:1"}).status_code == 403
        assert client.post(url, headers={"host": "foreign.test"}).status_code == 403
