"""`coevo export` takes a model, or the questions that it trained on, out of its workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from coevo_core.errors import InputError, suggest
from coevo_core.models.source import BaseModel, read_config
from coevo_core.models.weights import Weights
from coevo_core.progress import log
from coevo_core.recipe.store import STORE, Entry
from coevo_core.recipe.traits import trained_judge, trained_roles
from coevo_core.records import ENCODER
from flows.cli.export.data_set import save_questions
from flows.cli.export.encoder import save_encoder
from flows.cli.export.model_card import ADAPTER, model_card
from flows.cli.export.roles import save_role
from flows.cli.export.store import save_store
from flows.cli.export.usage import Usage
from flows.cli.solver import Solver, find_solver
from flows.run.subject import weights_of
from flows.workspace import PARAMS, preflight, scaffold

PRECISIONS = ("float32", "bfloat16", "float16")


def export(
    folder: Path,
    round: str | None,
    role: str | None,
    precision: str | None,
    adapter: bool,
    questions: bool,
) -> None:
    scaffold.check_unused(folder, "export")
    folder = folder.resolve()
    solver = find_solver(round or ("latest" if questions else None))
    roles, is_of_solver = trained_roles(solver.recipe), precision or adapter or questions
    if not roles and (role or is_of_solver):
        raise InputError("this recipe trains no weights, so its export takes no option but --round")
    role = _role(solver, role, bool(is_of_solver)) if roles else None
    weights = solver.subject.weights
    if role and role not in ("solver", ENCODER):
        weights = weights_of(role, solver.round, solver.subject.base)
    form = "" if questions else _form(solver, weights, precision or "float32", adapter)
    with _all_at_once(folder) as partial:
        if questions:
            save_questions(solver, partial)
        elif role == ENCODER:
            save_encoder(solver, partial)
        elif role == "solver":
            _save_model(solver, form, partial)
        elif role:
            save_role(solver, role, weights, form, partial)
        if solver.recipe.state.get(STORE) is Entry and not questions:
            save_store(solver, partial / STORE if role else partial)
    print(folder)


def _role(solver: Solver, named: str | None, is_of_solver: bool) -> str:
    roles = trained_roles(solver.recipe)
    if named and named not in ("solver", *roles):
        raise InputError(f"--role: this recipe trains no role '{named}'. {suggest(named, roles)}")
    if named == ENCODER and is_of_solver:
        raise InputError("--role: the encoder takes no other form")
    usual = (
        named,
        None if is_of_solver else ENCODER,
        "solver",
        trained_judge(solver.recipe),
        *roles,
    )
    return named or next(one for one in usual if one and one in roles)


def _form(solver: Solver, weights: Weights, precision: str, adapter: bool) -> str:
    if adapter and weights.kind != "lora":
        cause = "tuning.method is full" if solver.round else "it is the base model"
        raise InputError(f"round {solver.round} has no adapter, because {cause}")
    if adapter:
        return ADAPTER
    return _precision_of(solver.subject.base) if precision == "base" else precision


def _precision_of(base: BaseModel) -> str:
    config = read_config(base.name, base.hub_revision)
    config = config.get("text_config", {}) | {key: own for key, own in config.items() if own}
    if (found := config.get("dtype") or config.get("torch_dtype")) not in PRECISIONS:
        raise InputError(f"{base.name} does not state its precision; name one with --precision")
    return found


def _save_model(solver: Solver, form: str, folder: Path) -> None:
    base, weights = solver.subject.base, solver.subject.weights
    usage = Usage(solver, preflight.check(solver.recipe, base))
    card = model_card(usage, form)

    from coevo_core.export.saving import save_adapter, save_generation, save_merged, save_tokenizer

    if form == ADAPTER:
        save_adapter(base, weights, folder)
    else:
        save_merged(base, weights, form, folder)
    save_generation(usage.prompter, solver.recipe.settings.solver.max_tokens, usage.stop, folder)
    save_tokenizer(base, usage.tokenizer, usage.prompter, folder)
    (folder / "README.md").write_text(card, "utf-8")
    (folder / PARAMS).write_text(solver.results.pipeline.params.text, "utf-8")
    log.info(f"exported the solver of round {solver.round} ({form}); README.md says how to use it")


@contextmanager
def _all_at_once(folder: Path) -> Iterator[Path]:
    """Yields a place to write in, which becomes the folder only if all goes well."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(dir=folder.parent, prefix=".export-")
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}") from None
    with scratch:
        yield (partial := Path(scratch.name, "export"))
        partial.replace(folder)
