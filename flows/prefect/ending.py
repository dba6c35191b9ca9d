"""Ends a run's page with one summary, or with its cause and no traceback."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from textwrap import shorten
from typing import ParamSpec
from uuid import UUID

from httpx import TransportError
from prefect import State, get_client, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from coevo_core.errors import InputError, RunError
from flows.pipeline import Pipeline
from flows.prefect import cards, page
from flows.prefect.relay import logging_to_this_run
from flows.prefect.reports import link_to_report
from flows.prefect.retries import Memo
from flows.results.rounds import Results
from flows.results.verdict import Conclusion
from flows.run.reporting import leave_report
from flows.workspace import Params
from flows.workspace.servers import MLFLOW_PAGE, mlflow_link

P = ParamSpec("P")
EXPLAINED = (InputError, RunError, OSError)  # the command line prints these as one message too
TAG_LENGTH = 60
INTERRUPTED = "This run was stopped before its end."


def ending_plainly(work: Callable[P, State]) -> Callable[P, State]:
    """Wraps a flow's function, so that its page has the log and, however it ends, one card."""

    @wraps(work)
    def run(*args: P.args, **kwargs: P.kwargs) -> State:
        for name in ("prefect.flow_runs", "prefect.task_runs"):
            logging.getLogger(name).addFilter(_needs_traceback)
        clear_page()  # of an earlier try
        try:
            with logging_to_this_run():
                return work(*args, **kwargs)
        except TransportError:
            raise
        except EXPLAINED as error:
            get_run_logger().error(str(error))
            _show_stop(str(error))
            return Failed(message=str(error), data=error)
        except BaseException as error:
            _show_stop(repr(error) if isinstance(error, Exception) else None)
            raise

    return run


def sum_up(results: Results, conclusion: Conclusion, report: bool = True) -> State:
    """Gives the verdict in the run's tag, at the end of its log, and on its card."""
    logger, links = get_run_logger(), {}
    if report and leave_report(results, conclusion) and (link := link_to_report(flow_run.id)):
        links["Read the report"] = link
    links["Open this run in MLflow" if MLFLOW_PAGE.exists() else "Open MLflow"] = mlflow_link()
    changes = Memo.of_this_run().changes or ()
    _show(cards.summary(results, conclusion, changes, links), page.VERDICT + conclusion.verdict)
    for alarm in results.alarms:
        logger.warning(f"Alarm in round {alarm.round}: {alarm.message}")
    logger.info(" ".join([*conclusion.reasons, "The summary is under Artifacts."]))
    return Completed(message=f"Verdict: {conclusion.verdict}.")


def show_round(results: Results) -> None:
    card = cards.one_round(results)
    create_markdown_artifact(card.body, f"round-{results.last}", card.description)


def _show_stop(cause: str | None) -> None:
    """Shows why the run failed, or with no cause that it was interrupted."""
    with suppress(Exception):  # nothing may hide the cause
        results = None
        with suppress(*EXPLAINED):
            results = Results(Pipeline(Params.read()))
        lead = INTERRUPTED if cause is None else f"Failed: {cause}"
        tag = cause and page.FAILED + shorten(cause, TAG_LENGTH, placeholder="…")
        _show(cards.stopped(lead, results, Memo.of_this_run().changes or ()), tag)


def _show(card: cards.Card, tag: str | None = None) -> None:
    clear_page(tag)
    create_markdown_artifact(card.body, "summary", card.description)


def clear_page(tag: str | None = None) -> None:
    """Takes this run's card off its page, and leaves that tag or none."""
    with get_client(sync_client=True) as client:
        page.clear(client, run := UUID(flow_run.id))
        if tag:
            page.set_tag(client, run, tag)


def _needs_traceback(record: logging.LogRecord) -> bool:
    """Filters out explained errors, which Prefect logs at each level that they pass."""
    return not (record.exc_info and isinstance(record.exc_info[1], EXPLAINED))
