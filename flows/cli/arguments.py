"""Declares the commands and their arguments, and the module in `commands` that runs each.

Cyclopts would read them from the functions, whose imports take seconds for a mere `--help`.
"""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Callable
from functools import partial
from pathlib import Path

Command = Callable[..., ArgumentParser]
PRESETS = "smoke, demo, learn, gpu or paper"
SOURCE = "a file, a built-in name, or OWNER/NAME[:CONFIG[:SPLIT]] on the hub"
MODEL = "a hub name, a folder, or a checkpoint here: base, best, latest or a round"
ROUND = "best, latest or a number (default: best; latest with no validation set)"
GROUPS = {
    "train a model": ("init", "run", "report", "ask", "export"),
    "before a run": ("recipes", "data", "plan", "probe", "doctor"),
    "look into a run": ("query", "ui", "eval", "sheet", "audit", "grade", "search"),
    "compare runs": ("compare", "sweep", "runs", "restore"),
    "make data to try things on": ("scramble", "scenes"),
    "use your machines": ("worker", "bench", "stage"),
}


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="coevo",
        usage="coevo COMMAND ...",
        description="coevo trains a language model on your own task, with no labelled data.",
        formatter_class=RawDescriptionHelpFormatter,
    )
    commands = root.add_subparsers(
        prog="coevo", dest="command", required=True, metavar="COMMAND", help=SUPPRESS
    )

    def command(
        module: str, name: str, text: str, *shared: Callable[..., object]
    ) -> ArgumentParser:
        added = commands.add_parser(name, description=text)
        added.set_defaults(module=module)
        for add_to in shared:
            add_to(added)
        return added

    _starting(partial(command, "starting"))
    _running(partial(command, "running"))
    _restoring(partial(command, "restoring"))
    _sweeping(partial(command, "sweeping"))
    _staging(partial(command, "staging"))
    _serving(partial(command, "serving"))
    _probing(partial(command, "probing"))
    _measuring(partial(command, "measuring"))
    _reviewing(partial(command, "reviewing"))
    _auditing(partial(command, "auditing"))
    _reading(partial(command, "reading"))
    _searching(partial(command, "searching"))
    _diagnosing(partial(command, "diagnosing"))
    _exporting(partial(command, "exporting"))
    _asking(partial(command, "asking"))
    _renaming(partial(command, "renaming"))
    _drawing(partial(command, "drawing"))
    _benchmarking(partial(command, "benchmarking"))
    for title, names in GROUPS.items():
        lines = (f"{name:10}{commands.choices[name].description}" for name in names)
        root.add_argument_group(title, "\n".join(lines))
    return root


def _starting(command: Command) -> None:
    init = command("init", "make a workspace", _saved_settings)
    init.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")
    init.add_argument("--task", metavar="KIND", help="your kind of job; see `coevo recipes`")
    init.add_argument(
        "--data", metavar="PATH", help="your texts, documents, database, tools or library"
    )
    for flag, use in (("--eval", "to test on"), ("--validation", "to choose the best round on")):
        init.add_argument(flag, action="append", metavar="FILE", help=f"rows {use}; repeatable")
    init.add_argument("--labels", help="for classify: A,B,C or a file of labels")
    init.add_argument("--schema", metavar="FILE", help="for extract: a JSON Schema")
    init.add_argument("--good", metavar="TEXT", help="for open: what a good reply is like")
    init.add_argument("--judge", metavar="MODEL", help="for open: the model that scores replies")
    init.add_argument("--judge-server", metavar="URL", help="for open: a server of that model")
    init.add_argument("--labelled", metavar="FILE", help="a few rows with answers, to mix in")
    init.add_argument(
        "--like", type=Path, metavar="WORKSPACE", help="take its task, model and tests, to compare"
    )
    init.add_argument(
        "--allow", action="append", metavar="TOOL", help="for tools: it may be called"
    )
    init.add_argument("--instruction", metavar="TEXT", help="the start of the system prompt")
    init.add_argument(
        "--model", help="a model, a LoRA adapter or a workspace (default: the preset's)"
    )
    init.add_argument("--recipe", help="see `coevo recipes` (default: the task's best, or r_zero)")
    init.add_argument("--preset", help=f"{PRESETS} (default: one that suits this machine)")
    init.add_argument(
        "--from", dest="source", type=Path, metavar="WORKSPACE", help="branch off its rounds"
    )
    init.add_argument("--round", help="the last round to inherit: latest (the default), best or N")


def _running(command: Command) -> None:
    plan = command("plan", "check the settings, rewrite dvc.yaml and show what would run", _table)
    instead = plan.add_mutually_exclusive_group()
    instead.add_argument("--prompts", action="store_true", help="show what each role reads")
    instead.add_argument("--settings", action="store_true", help="show every setting's value")

    run = command("run", "run what is stale, through Prefect", _saved_settings, _table)
    run.add_argument(
        "--retrain", action="store_true", help="also redo what another version of coevo trained"
    )

    query = command("query", "read the tables of all rounds with DuckDB")
    _table(query, "parquet")
    query.add_argument("sql", metavar="SQL", help="one SELECT; `show tables` lists the tables")

    command("recipes", "list the methods", _table)


def _restoring(command: Command) -> None:
    command("runs", "list this run and those that it replaced", _table)
    restore = command("restore", "bring back a run that was replaced, and keep this one")
    restore.add_argument("name", metavar="RUN", help="as `coevo runs` lists it")


def _sweeping(command: Command) -> None:
    settings = partial(_settings, "in every arm that has it")
    sweep = command("sweep", "run recipes at an equal cost, and compare them", settings, _table)
    sweep.add_argument("folder", metavar="DIR", type=Path, help="a new folder, or a sweep's")
    sweep.add_argument(
        "arms", nargs="+", metavar="ARM", help="a recipe, or 'RECIPE KEY=VALUE...' in quotes"
    )
    sweep.add_argument(
        "--tokens", type=_count, required=True, metavar="N", help="for each run to sample"
    )
    sweep.add_argument(
        "--seeds", nargs="+", type=int, default=[0, 1], metavar="N", help="default: 0 1"
    )
    sweep.add_argument("--preset", default="smoke", help="of every recipe (default: smoke)")


def _staging(command: Command) -> None:
    stage = command("stage", "run one stage; this is what `dvc repro` calls")
    stage.add_argument("name", metavar="NAME")
    stage.add_argument("--round", type=int, required=True, metavar="N")
    stage.add_argument("--shard", type=int, help=SUPPRESS)
    stage.add_argument("--stamp", help=SUPPRESS)


def _serving(command: Command) -> None:
    ui = command("ui", "serve the Prefect and MLflow pages on this machine")
    ui.add_argument("--prefect-port", type=int, default=4200, metavar="PORT", help="default: 4200")
    ui.add_argument("--mlflow-port", type=int, default=5000, metavar="PORT", help="default: 5000")

    worker = command("worker", "lend this machine's GPUs to a Prefect work pool")
    worker.add_argument("--pool", required=True, metavar="NAME", help="as in compute.pool")
    worker.add_argument(
        "--gpus-per-slot",
        type=_count,
        default=1,
        metavar="N",
        help="more than 1 for compute.processes or compute.vllm_gpus",
    )


def _probing(command: Command) -> None:
    shared = (_preset, _passing_settings, _table)
    probe = command("probe", "measure whether a model can teach itself, before a run", *shared)
    probe.add_argument("--model", help="a hub name or a folder (default: model.name)")
    probe.add_argument(
        "--questions",
        type=_count,
        metavar="N",
        help="to vote on, and to write (default: 32, or all of a file)",
    )
    instead = probe.add_mutually_exclusive_group()
    instead.add_argument(
        "--stopping", action="store_true", help="also show what each solve.stopping would save"
    )
    instead.add_argument(
        "--judge", action="store_true", help="measure how well the judge picks right samples"
    )
    instead.add_argument("--pairs", metavar="FILE", help="measure the judge on labelled pairs")
    instead.add_argument("--steps", metavar="FILE", help="measure the judge on labelled steps")


def _measuring(command: Command) -> None:
    shared = (_preset, _passing_settings, _table, _columns, _server)
    eval = command("eval", "score a model on questions with answers", *shared)
    eval.add_argument("--model", required=True, help=MODEL)
    eval.add_argument(
        "--data",
        action="append",
        default=[],
        help=f"{SOURCE}; repeatable (default: the settings' sets)",
    )
    eval.add_argument("--limit", type=_count, metavar="N", help="questions per set")
    eval.add_argument("--replies", type=Path, metavar="FILE", help="save every reply as JSONL")
    eval.add_argument(
        "--edit",
        dest="edits",
        action="append",
        default=[],
        choices=("sentence", "border"),
        help="score the change under an edit that keeps the answer; repeatable",
    )


def _searching(command: Command) -> None:
    search = command("search", "search the corpus as the roles do", _passing_settings, _table)
    asked = search.add_mutually_exclusive_group(required=True)
    asked.add_argument("query", nargs="?", metavar="QUERY")
    asked.add_argument(
        "--questions", metavar="FILE", help="measure recall and speed on questions with passages"
    )


def _reviewing(command: Command) -> None:
    report = command("report", "write report.html, and log it to MLflow")
    report.add_argument(
        "--against",
        nargs="*",
        action="extend",
        type=Path,
        metavar="DIR",
        help="controls and other seeds to judge this run beside, from now on",
    )

    compare = command("compare", "compare workspaces, pooling those that differ in seed", _table)
    compare.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="or a kept run; the first is set against the others",
    )
    compare.add_argument("--round", default="latest", help="latest (the default), best or a number")
    compare.add_argument("--all-metrics", action="store_true", help="not only the headline")


def _auditing(command: Command) -> None:
    audit = command(
        "audit",
        "check the labels of kept questions, or print a sheet to fill in",
        _passing_settings,
        _table,
        _server,
    )
    auditor = audit.add_mutually_exclusive_group()
    auditor.add_argument("--model", help="a stronger model: a hub name or a folder")
    auditor.add_argument("--labels", type=Path, metavar="FILE", help="the sheet, filled in")
    audit.add_argument(
        "--questions", type=_count, default=30, metavar="N", help="per round (default: 30)"
    )
    command("sheet", "print the rows that training left out as CSV, to label as a test set")


def _reading(command: Command) -> None:
    grade = command("grade", "add `equal` to JSONL rows with `prediction` and `reference`")
    grade.add_argument("file", metavar="FILE", help="or - for standard input")
    grade.add_argument("--lenient", action="store_true", help="also read an answer with no box")

    data = command("data", "print a question file as coevo understands it", _columns)
    data.add_argument("source", metavar="FILE", help=SOURCE)


def _diagnosing(command: Command) -> None:
    shared = (_preset, _passing_settings, _table)
    doctor = command("doctor", "check this machine against the settings", *shared)
    doctor.add_argument(
        "--rehearse", action="store_true", help="also run one full-size update of each role"
    )


def _exporting(command: Command) -> None:
    export = command("export", "write the best model as a plain Hugging Face model folder")
    export.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")
    export.add_argument("--round", help=ROUND)
    export.add_argument(
        "--role", help="a trained role (default: any encoder, or the solver if it trains)"
    )
    form = export.add_mutually_exclusive_group()
    form.add_argument(
        "--precision",
        choices=("float32", "bfloat16", "float16", "base"),
        help="of the weights; base is the base model's (default: float32, which loses nothing)",
    )
    form.add_argument("--adapter", action="store_true", help="write the LoRA adapter alone")
    form.add_argument(
        "--questions", action="store_true", help="write what it trained on, as a data set for TRL"
    )


def _asking(command: Command) -> None:
    ask = command("ask", "try the base and the trained model side by side")
    ask.add_argument(
        "questions", nargs="*", metavar="TEXT", help="default: each line that you pipe or type"
    )
    ask.add_argument("--round", help=ROUND)
    ask.add_argument("--passage", metavar="TEXT", help="to read, where eval.context is passage")
    ask.add_argument("--image", type=Path, metavar="FILE", help="to show with each question")
    ask.add_argument("--format", choices=("table", "json"), default="table")


def _renaming(command: Command) -> None:
    scramble = command("scramble", "write a library that no model has seen, with tasks to test on")
    scramble.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")
    scramble.add_argument("--seed", type=int, default=0, help="of the names (default: 0)")


def _drawing(command: Command) -> None:
    scenes = command("scenes", "draw scenes and charts with known answers, to train and test on")
    scenes.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")
    scenes.add_argument(
        "--images", type=_count, default=400, metavar="N", help="to train on (default: 400)"
    )
    scenes.add_argument(
        "--tested", type=_count, default=120, metavar="N", help="images in the test (default: 120)"
    )
    scenes.add_argument("--seed", type=int, default=0, help="of the scenes (default: 0)")


def _benchmarking(command: Command) -> None:
    bench = command("bench", "time coevo beside its peers", _passing_settings, _table)
    bench.add_argument(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        help="vote, ragged, turns, grpo_step, grpo_step_long, round, repetition or sandbox "
        "(default: all)",
    )
    bench.add_argument(
        "--repeats", type=_count, metavar="N", help="default: 3, or 1 in a quick look"
    )
    bench.add_argument(
        "--shrink",
        type=_count,
        default=1,
        metavar="N",
        help="divide the questions and long replies by N, for a quick look",
    )
    bench.add_argument(
        "--gguf", type=Path, metavar="FILE", help="the same model for llama.cpp, to time it too"
    )


def _table(command: ArgumentParser, *more: str) -> None:
    command.add_argument("--format", choices=("table", "json", "csv", *more), default="table")


def _settings(fate: str, command: ArgumentParser) -> None:
    command.add_argument(
        "--set",
        dest="assignments",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"change a setting {fate}; repeatable",
    )


_saved_settings = partial(_settings, "and save it to params.yaml")
_passing_settings = partial(_settings, "for this command only")


def _preset(command: ArgumentParser) -> None:
    command.add_argument("--preset", help=f"{PRESETS}, in place of a workspace's settings")


def _server(command: ArgumentParser) -> None:
    command.add_argument(
        "--server", metavar="URL", help="an OpenAI-compatible server of --model, as http://HOST/v1"
    )


def _columns(command: ArgumentParser) -> None:
    for role in ("question", "answer", "id", "choices"):
        command.add_argument(
            f"--{role}-column",
            dest=role,
            action="append",
            default=[],
            metavar="NAME",
            help="if it has no common name",
        )


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)
