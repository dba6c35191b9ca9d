"""A tiny model that knows the layouts of the recipes with a critic, and often judges wrongly."""

import random

from tiny import ASKS, END_OF_TURN, save_taught_model

from coevo_core.judging.preferences import Pair, pair_prompt
from coevo_core.judging.prompts import CLAIMS
from coevo_core.judging.rulings import IS_RIGHT, answer_claim, reply_claim
from coevo_core.judging.steps import IS_SOUND, step_claim
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.recipes.judges import adversarial_reasoner, tp_grpo
from coevo_core.recipes.revision.loop import REVIEW
from coevo_core.task.code import block

CHECKS = ("It is odd.", "It is three.")
CRITERIA = (IS_SOUND, adversarial_reasoner.IS_REFERENCE)


def solved(answer):
    return f"The answer is \\boxed{{{answer}}}."


def save_critic_model(folder, **options):
    """It answers 1, 2 or 3, whatever it is asked."""
    rng, names = random.Random(0), ("spc", "sci_coe", "tp_grpo", "steporlm")
    spc, sci_coe, by_token, by_program = (configure(preset_values(n, "smoke")) for n in names)

    def lessons():
        asked = rng.choice(ASKS).format(rng.randint(1, 9), rng.randint(1, 9))
        work, other, again = (solved(rng.choice("1112233")) for _ in range(3))
        prompt, program = spc.solver_prompt(asked), block(f"print({rng.choice('1112233')})")
        yield prompt, [again + END_OF_TURN]
        shown = rng.choice([work, "My answer is 2."])
        yield prompt.followed(shown, REVIEW), [again + END_OF_TURN]
        yield by_program.solver_prompt(asked), [program + END_OF_TURN]
        yield spc.generator_prompt(asked, "", work), [f"{other}\n"]
        yield sci_coe.writer_prompt(asked), [f"{rng.choice(CHECKS)}\n"]
        yield pair_prompt("examples", Pair(asked, work, other)), [f"{rng.choice('AB')}</"]
        lines = program.splitlines(keepends=True)[: rng.randint(1, 3)]
        claims = (
            step_claim("", asked, [work], rng.choice(CRITERIA)),
            step_claim("", asked, lines),
            answer_claim("", asked, work),
            reply_claim("", asked, work, rng.choice(CHECKS)),
        )
        judged = [*map(spc.asking, claims), by_token.judge_prompt(asked, work, work)]
        for one in rng.sample(judged, 3):
            is_liked = rng.random() < (0.8 if "{3}" in one.user else 0.3)
            yield one, ["yes</" if is_liked else "no</"]

    shown = (f"Text: {text}\nCriterion: {criterion}" for criterion, text, _ in CLAIMS)
    words = [*CRITERIA, IS_RIGHT, tp_grpo.CORRECTED, tp_grpo.UNUSED, REVIEW, *shown]
    save_taught_model(folder, lessons, 220, words=words, **options)
