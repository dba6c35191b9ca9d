"""Says when a run finished, or else how it came to be unfinished."""

from datetime import datetime

from flows.results.identity import plan_of
from flows.results.rounds import Results
from flows.results.timings import (
    FAILED,
    KILLED,
    RUNNING,
    invocations,
    invocations_of,
    training_spans,
)
from tasks.evaluate import EVALUATE
from tasks.files import SCORES

STATES = {FAILED: "failed", KILLED: "was stopped", RUNNING: "is still going"}


class Status:
    def __init__(self, results: Results) -> None:
        self._results, self._invocations = results, invocations()
        self.is_unfinished = not results.is_complete
        self.state, self.error = "has not finished", ""
        for latest in invocations_of(plan_of(results.pipeline))[-1:]:
            self.state = STATES.get(KILLED if latest.is_abandoned else latest.status, self.state)
            self.error = latest.cause if latest.status == FAILED else ""

    @property
    def date(self) -> str:
        """Tells when the last round was scored. With no record, a file's time is all there is."""
        event = "last tested" if self.is_unfinished else "finished"
        if not (seconds := self._first_scored()):
            event, seconds = "results saved", SCORES.path(self._results.last).stat().st_mtime
        moment = datetime.fromtimestamp(seconds).astimezone()
        return f"{event} on {moment.day} {moment:%B %Y, %H:%M %Z}"

    def _first_scored(self) -> float | None:
        """Finds when the last round's own weights were first scored, in seconds."""
        last = self._results.last
        name = str(self._results.pipeline.find(EVALUATE.name, last))
        spans = (span for one in self._invocations for span in one.stages)
        ends = [span.end for span in spans if span.is_done and span.name == name]
        if not (roles := [*self._results.pipeline.weights(last)]):
            return ends[-1] / 1000 if ends else None
        trained = training_spans(self._results.lineage(roles[-1], last)["hash"], self._invocations)
        return next((end / 1000 for end in ends if trained and end >= trained[-1].end), None)
