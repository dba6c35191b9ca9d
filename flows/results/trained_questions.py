"""Finds the questions that a solver trained on, and its best reply to each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from coevo_core.recipe.traits import updated_roles
from coevo_core.records import Decision, PoolEntry, Question, RolloutRow
from coevo_core.task.base import Task
from flows.results.rounds import Results
from tasks.files import CURRICULUM, POOL, QUESTIONS, ROLLOUTS, of


@dataclass(frozen=True)
class TrainedQuestion:
    """Holds a question as its last round had it, with that round's replies, the best first."""

    round: int
    question_id: str
    text: str
    label: str | None
    is_given: bool
    replies: Sequence[RolloutRow]

    def completion(self, task: Task) -> str | None:
        """Picks a whole reply that gives the label or, if none can be compared, that was paid."""
        for reply in self.replies:
            if reply.truncated or (answer := task.read(reply)) is None:
                continue
            is_labelled = self.label is not None and "votes" in task.offers
            if task.same(answer, self.label or "") if is_labelled else reply.reward > 0:
                return reply.text
        return None


def trained_questions(results: Results, last: int) -> list[TrainedQuestion]:
    """Lists, once each, the questions that were kept or that trained, up to that round."""
    given = {entry.text for entry in results.read(POOL, 0)}
    known: dict[str, Question | PoolEntry | Decision] = {}
    found: dict[str, TrainedQuestion] = {}
    for round in range(1, last + 1):
        written = results.read(QUESTIONS, round)
        kept = {one.question_id: one for one in results.read(CURRICULUM, round) if one.kept}
        known |= {one.question_id: one for one in written if not one.problem}
        known |= {one.question_id: one for one in results.read(POOL, round - 1, round)} | kept
        replies = _replies(results, round, written)
        for id_ in filter(known.__contains__, {**kept, **replies}):
            text, own = known[id_].text, replies.get(id_, [])
            label = next((one.label for one in own if one.label), known[id_].label)
            label = kept[id_].label if id_ in kept else label
            found[text] = TrainedQuestion(round, id_, text, label, text in given, own)
    return [*found.values()]


def _replies(
    results: Results, round: int, written: Sequence[Question]
) -> dict[str, list[RolloutRow]]:
    """Groups the answers that trained by their question. The same weights may have written it."""
    roles, writing = updated_roles(results.recipe), {(q.question_id, q.reply) for q in written}
    roles = ["solver"] if "solver" in roles else roles  # or else they are merged into it
    replies = defaultdict(list)
    for role in roles:
        for row in results.read(of(role, ROLLOUTS), round):
            if row.question_id and row.role == role and (row.question_id, row.text) not in writing:
                replies[row.question_id].append(row)
    return {id_: sorted(own, key=lambda row: -row.reward) for id_, own in replies.items()}
