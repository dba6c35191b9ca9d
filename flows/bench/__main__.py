"""Runs one trial, and leaves its outcome in the working folder."""

import json
import sys
from dataclasses import asdict
from importlib import import_module

from flows.bench.workloads import Trial
from flows.process.environment import keep_freed_memory, prepare_process
from flows.process.watched import OUTCOME

if __name__ == "__main__":
    prepare_process()
    keep_freed_memory()  # for the peer too
    trial = Trial.from_json(sys.argv[1])
    if outcome := getattr(import_module(f"flows.bench.{trial.side}"), trial.kind)(trial):
        OUTCOME.write_text(json.dumps(asdict(outcome)))
