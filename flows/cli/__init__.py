"""Runs a command, and imports its libraries only then, so that `--help` is instant."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from coevo_core.errors import ERROR, InputError, RunError
from flows.cli.arguments import parser
from flows.process.console import log_to_stderr
from flows.process.environment import prepare_process

EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(parser().parse_args(argv))
    prepare_process()
    log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # in any locale

    try:
        module = import_module(f"flows.cli.commands.{options.pop('module')}")
        getattr(module, command := options.pop("command"))(**options)
        sys.stdout.flush()
        if command != "stage" and Path(".coevo").is_dir():
            import_module("flows.mlflow.tracking").close_killed_runs()
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, RunError, OSError) as error:
        print(f"{ERROR}{error}", file=sys.stderr)
        return getattr(error, "exit_code", RunError.exit_code)
    except KeyboardInterrupt:
        print("interrupted; the same command continues from here", file=sys.stderr)
        return EXIT_INTERRUPTED
    return 0
