import json
import logging
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from flows.process.environment import prepare_process

# The tests use servers of their own, never the developer's.
for name in ("PREFECT_API_URL", "PREFECT_PROFILE", "MLFLOW_TRACKING_URI"):
    os.environ.pop(name, None)
os.environ["PREFECT_PROFILES_PATH"] = str(Path(__file__).with_name("no-profiles.toml"))
prepare_process()
# A shell's background job ignores Ctrl-C, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile(
    "fuzz", derandomize=False, deadline=None, max_examples=1000, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    from tiny import save_random_model

    folder = tmp_path_factory.mktemp("random")
    save_random_model(folder)
    return folder


@pytest.fixture(scope="session")
def playing_model(tmp_path_factory):
    from tiny import save_playing_model

    folder = tmp_path_factory.mktemp("playing")
    save_playing_model(folder)
    return folder


@pytest.fixture(scope="session")
def versatile_model(tmp_path_factory, playing_model):
    from tiny import save_versatile_model

    folder = tmp_path_factory.mktemp("versatile")
    save_versatile_model(folder, playing_model)
    return folder


@pytest.fixture(scope="session")
def coding_model(tmp_path_factory):
    from tiny_coder import save_coding_model

    folder = tmp_path_factory.mktemp("coding")
    save_coding_model(folder)
    return folder


@pytest.fixture(scope="session")
def reading_model(tmp_path_factory):
    from tiny_reader import save_reading_model

    folder = tmp_path_factory.mktemp("reading")
    save_reading_model(folder)
    return folder


@pytest.fixture(scope="session")
def critic_model(tmp_path_factory):
    from tiny_critic import save_critic_model

    folder = tmp_path_factory.mktemp("critic")
    save_critic_model(folder)
    return folder


@pytest.fixture(scope="session")
def seeing_model(tmp_path_factory):
    from tiny_seer import save_seeing_model

    folder = tmp_path_factory.mktemp("seeing")
    save_seeing_model(folder)
    return folder


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Commands change the working folder, the import path and the logger."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "nothing")
    logger = logging.getLogger("coevo")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.INFO)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, which saves the imports."""
    from subprocess import CompletedProcess

    from flows.cli import main

    def call(*arguments, code=0):
        capsys.readouterr()
        found = main([str(argument) for argument in arguments])
        result = CompletedProcess(arguments, found, *capsys.readouterr())
        assert found == code, result.stderr
        return result

    return call


@pytest.fixture
def select(cli):
    return lambda sql: json.loads(cli("query", sql, "--format", "json").stdout)
