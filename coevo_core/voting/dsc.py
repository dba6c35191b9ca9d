"""Difficulty-adaptive self-consistency (arXiv 2408.13457).

The solver ranks the questions. Easy ones get one greedy reply, and the others a first draw as large
as their neighbours needed. The paper takes one question at a time; we take a window's worth, to
sample in batches.
"""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from coevo_core.batching import in_groups
from coevo_core.grading.questions import MAX_QUESTION_TOKENS
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Blank, Prompt
from coevo_core.records import Question
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import GREEDY
from coevo_core.scheduler import gather, rng
from coevo_core.voting.poll import Poll
from coevo_core.voting.rules import is_unanimous, until_confident

RANKED_TOGETHER, RANKINGS = 8, 5
STEP = 4  # samples
EASY_RUN, NEIGHBOURS = 32, 16  # questions


async def poll_by_difficulty(poll: Poll, solver: Policy, questions: Sequence[Question]) -> None:
    easy = await easiest_first(solver, questions)
    walked: list[Question] = []
    run = 0
    while easy and run < EASY_RUN:
        hardest = [easy.pop() for _ in range(min(EASY_RUN - run, len(easy)))]
        await gather(poll.draw(question, STEP) for question in hardest)
        for question in hardest:
            run = run + 1 if is_unanimous(poll.attempts[question]) else 0
        walked += hardest
    await gather(poll.draw(question, 1, GREEDY) for question in easy)

    hard, first_draw = walked[::-1][run if run == EASY_RUN else 0 :], STEP
    for window in in_groups(hard, NEIGHBOURS):
        await gather(poll.draw(question, first_draw - STEP) for question in window)
        await gather(poll.follow(q, lambda own: STEP * bool(until_confident(own))) for q in window)
        first_draw = STEP * max(1, round(fmean(len(poll.attempts[q]) for q in window) / STEP))


async def easiest_first(solver: Policy, questions: Sequence[Question]) -> list[Question]:
    """Sorts by mean rank in random groups. Those that a reply leaves out share its middle rank."""
    orders = [rng().sample(questions, len(questions)) for _ in range(RANKINGS)]
    groups = [group for order in orders for group in in_groups(order, RANKED_TOGETHER)]
    replies = await gather(solver.reply(_ranking_prompt(solver, one), GREEDY) for one in groups)
    ranks: Counter[Question] = Counter()
    for group, reply in zip(groups, replies, strict=True):
        names = {f"Q{number}": question for number, question in enumerate(group, 1)}
        ranked = re.findall(r"Q\d+", after_thinking(reply.text))
        named = [name for name in dict.fromkeys(ranked) if name in names]
        ranks.update({names[name]: 2 * rank + 1 - len(named) for rank, name in enumerate(named)})
    return sorted(questions, key=ranks.__getitem__)


def _ranking_prompt(solver: Policy, group: Sequence[Question]) -> Prompt:
    # Cut so that a group fits wherever the longest single question would.
    prompter = solver.prompter
    room = min(MAX_QUESTION_TOKENS, (prompter.context or MAX_QUESTION_TOKENS * 2) // 2)
    texts = [prompter.encode_text(q.text)[: room // (RANKED_TOGETHER + 1)] for q in group]
    return Prompt(
        system="Do not solve these problems. List their names, from the easiest to the hardest.",
        user="\n".join(f"Q{n}: {prompter.decode(text)}" for n, text in enumerate(texts, 1)),
        form=(Blank("From easiest to hardest: Q", ("\n",)),),
    )
