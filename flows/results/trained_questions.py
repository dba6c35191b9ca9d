"""Finds the questions that a solver trained on, and its best reply to each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from coevo_core.recipe.traits import updated_roles
from coevo_core.records import Decision, PoolEntry, Question, RolloutRow
from coevo_core.task.base import Task
from flows.results.rounds import Results
from tasks.files import CURRICULUM, LABELLED, POOL, QUESTIONS, ROLLOUTS, of


@dataclass(frozen=True)
class TrainedQuestion:
    """Holds a question as its last round had it, with that round's replies, the best first."""

    round: int
    question_id: str
    text: str
    label: str | None
    given: PoolEntry | None  # its row, if it is the user's
    replies: Sequence[RolloutRow]

    def completion(self, task: Task) -> str | None:
        """Gives the reply that the user's own label calls for, or else the best good one."""
        is_labelled = self.given and self.given.label and "replies" in task.offers
        if self.given and is_labelled and (shown := task.demonstration(self.given)):
            return shown
        return next((reply.text for reply in self.replies if self._is_good(reply, task)), None)

    def _is_good(self, reply: RolloutRow, task: Task) -> bool:
        if reply.truncated or (answer := task.read(reply)) is None:
            return False
        if self.label is not None and "votes" in task.offers:
            return bool(task.same(answer, self.label))
        return reply.parts["match"] >= 1 if "match" in reply.parts else reply.reward > 0


def trained_questions(results: Results, last: int) -> list[TrainedQuestion]:
    """Lists, once each, the questions that were kept or that trained, up to that round."""
    rows = [*results.read(POOL, 0), *results.read(LABELLED, 0)]
    given = {entry.text: entry for entry in rows}
    known: dict[str, Question | PoolEntry | Decision] = {one.question_id: one for one in rows}
    found: dict[str, TrainedQuestion] = {}
    left_behind = results.rolled_back - {last}
    for round in (number for number in range(1, last + 1) if number not in left_behind):
        written = results.read(QUESTIONS, round)
        kept = {one.question_id: one for one in results.read(CURRICULUM, round) if one.kept}
        known |= {one.question_id: one for one in written if not one.problem}
        known |= {one.question_id: one for one in results.read(POOL, round)} | kept
        replies = _replies(results, round, written)
        for id_ in filter(known.__contains__, {**kept, **replies}):
            text, own = known[id_].text, replies.get(id_, [])
            label = next((one.label for one in own if one.label), known[id_].label)
            label = kept[id_].label if id_ in kept else label
            found[text] = TrainedQuestion(round, id_, text, label, given.get(text), own)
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
