"""Plays the recipes that practise on a pool, on scripted replies and with their smoke presets."""

from recipes.playing import policies
from recipes.scenarios.parts import boxed

from coevo_core import scheduler
from coevo_core.config.validation import merge
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipe.phases import Update, phases_of
from coevo_core.recipe.run import Run
from coevo_core.recipes.catalog import RECIPES, configure, preset_values
from coevo_core.recipes.on_pool import OnPool
from coevo_core.records import PoolEntry

FAMILIES = ("revision", "brevity", "teams", "distillation", "combining")
MEMBERS = {name for name, recipe in RECIPES.items() if recipe.__module__.split(".")[2] in FAMILIES}
WITHOUT_WEIGHTS = {"opro", "gepa", "draft", "yunjue"}
RELATIVES = MEMBERS - {"cocos", "asrr", "multiagent_finetuning", "distil", "acdc"}


def recipe_of(name, questions=("Sum it",), label="7", round=1, **changes):
    """With a `label`, the given answers are used, and with None the vote."""
    own = {"vote": {"labels": bool(label)}} if issubclass(RECIPES[name], OnPool) else {}
    values = merge(preset_values(name, "smoke"), own | {"solver": {"max_tokens": 400}})
    recipe = configure(merge(values, changes))
    kind = recipe.task.kind
    pool = [PoolEntry(0, str(n), text, label, kind=kind) for n, text in enumerate(questions)]
    return in_memory(recipe, round, pool=pool)


def saying(**answers):
    return {role: [("", boxed(answer))] for role, answer in answers.items()}


def one_item(samples):
    return {"prompts": 1, "samples": samples}


def played(recipe, model, script, phase=None, **more):
    """Returns the rollouts of that update, or of the first one."""
    phase = phase or next(one.name for one in phases_of(recipe) if isinstance(one, Update))
    return play_phase(recipe, phase, policies(recipe, model, script), **more)


def answered(recipe, model, script, question="Sum it"):
    """Returns the recipe's answer to a test question, and the other replies beside it."""

    async def episode():
        run, prompt = Run(recipe, policies(recipe, model, script)), recipe.solver_prompt(question)
        reply = await recipe.answer(run, prompt)
        return reply, await recipe.others(run, prompt, reply)

    return scheduler.run(episode())


def rewards(rollouts):
    return [one.reward.value for one in rollouts]


def read(recipe, model, rollout):
    """Returns what the rollout's prompt says, and the part of its reply that trains."""
    decode, reply = policies(recipe, model, {"solver": []})["solver"].prompter.decode, rollout.reply
    trained = (token for token, trains in zip(reply.tokens, reply.sampled, strict=True) if trains)
    return decode(reply.prompt), decode(trained)
