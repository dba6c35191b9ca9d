"""Difficulty-adaptive self-consistency (arXiv 2408.13457).

The solver ranks the questions. Easy ones get one greedy reply, and the others a first draw as large
as their neighbours needed. The paper takes one question at a time; we take a window's worth, to
sample in batches.
"""

import random
import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from coevo_core.grading.questions import MAX_QUESTION_TOKENS
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Blank, Prompt
from coevo_core.records import Question
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import GREEDY
from coevo_core.voting.poll import Poll
from coevo_core.voting.rules import is_unanimous, until_confident

RANKED_TOGETHER, RANKINGS = 8, 5
STEP = 4  # samples
EASY_RUN, NEIGHBOURS = 32, 16  # questions


def poll_by_difficulty(poll: Poll) -> None:
    easy = easiest_first(poll.solver, list(poll.attempts), poll.seed)
    walked: list[Question] = []
    run = 0
    while easy and run < EASY_RUN:
        hardest = [easy.pop() for _ in range(min(EASY_RUN - run, len(easy)))]
        poll.draw(dict.fromkeys(hardest, STEP))
        for question in hardest:
            run = run + 1 if is_unanimous(poll.attempts[question]) else 0
        walked += hardest
    poll.draw(dict.fromkeys(easy, 1), GREEDY)

    hard, first_draw = walked[::-1][run if run == EASY_RUN else 0 :], STEP
    for start in range(0, len(hard), NEIGHBOURS):
        window = hard[start : start + NEIGHBOURS]
        poll.draw(dict.fromkeys(window, first_draw - STEP))
        poll.follow(lambda question: STEP * bool(until_confident(poll.attempts[question])), window)
        first_draw = STEP * max(1, round(fmean(len(poll.attempts[q]) for q in window) / STEP))


def easiest_first(solver: Policy, questions: Sequence[Question], seed: int) -> list[Question]:
    """By mean rank in random groups. Questions that a reply leaves out share its middle rank."""
    shuffler = random.Random(seed)
    decks = [shuffler.sample(questions, len(questions)) for _ in range(RANKINGS)]
    starts = range(0, len(questions), RANKED_TOGETHER)
    groups = [deck[start : start + RANKED_TOGETHER] for deck in decks for start in starts]
    replies = solver.reply([_ranking_prompt(solver, group) for group in groups], 1, GREEDY, seed)
    ranks: Counter[Question] = Counter()
    for group, (reply,) in zip(groups, replies, strict=True):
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
