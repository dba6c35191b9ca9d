"""Writes a trained role other than the solver, such as a judge, as a model of its own."""

from pathlib import Path

from coevo_core.models.weights import Weights
from coevo_core.progress import log
from coevo_core.prompting import Prompter
from coevo_core.recipe.traits import trained_judge
from flows.cli.export.model_card import ADAPTER, front_matter, verdict_in_words
from flows.cli.solver import Solver
from flows.results.markdown import as_text, paragraphs
from flows.workspace import PARAMS

AS_JUDGE = (
    "Another workspace takes this folder as its `judge.model` or its `eval.judge_model`. It "
    "learned to give verdicts under `prompts.style: {style}`, so set that there too. Measure it on "
    "your own labels first, with `coevo probe --pairs` or `--steps`."
)


def save_role(solver: Solver, role: str, weights: Weights, form: str, folder: Path) -> None:
    """It has the base model's chat template, since whoever asks it brings the prompt."""
    from coevo_core.export.saving import save_adapter, save_generation, save_merged, save_tokenizer

    recipe, base = solver.recipe, solver.subject.base
    settings, name = recipe.settings, as_text(Path(base.name).name)
    prompter = Prompter.of(base, settings.prompts)
    if form == ADAPTER:
        save_adapter(base, weights, folder)
    else:
        save_merged(base, weights, form, folder)
    save_generation(prompter, recipe.settings_of(role).max_tokens, prompter.stop, folder)
    prompter.tokenizer.chat_template = prompter.chat_template
    save_tokenizer(base, prompter.tokenizer, prompter, folder)
    card = paragraphs(
        front_matter({"pipeline_tag": "text-generation", "tags": ["coevo"]}),
        f"# {name} as the {role}, round {solver.round}",
        f"This is {name} after {solver.round} of the rounds of `{settings.recipe}`, with seed "
        f"{settings.seed}. Its licence applies. `{PARAMS}` holds the run's settings.",
        f"## The run's verdict\n\n{verdict_in_words(solver)}",
        f"## Use\n\n{AS_JUDGE.format(style=recipe.judge_style)}" * (role == trained_judge(recipe)),
    )
    (folder / "README.md").write_text(card, "utf-8")
    (folder / PARAMS).write_text(solver.results.pipeline.params.text, "utf-8")
    log.info(f"exported the {role} of round {solver.round} ({form}); README.md says how to use it")
