"""TTRL and AdaSTaR: check values, and the votes that are kept."""

from recipes.playing import play
from recipes.scenarios.questions import TTRL
from scripted import paper

from coevo_core.recipes.baselines.adastar import moved_back


def test_adastars_check_values():
    assert [paper("adastar", n).training("solver").steps for n in (1, 2, 3)] == [40, 48, 57]
    assert moved_back(100, 60) == 36


def test_ttrl_keeps_each_vote_with_the_attempts_that_do_not_train(random_model):
    played = play(TTRL, random_model)
    votes, attempts = map(played.recipe.tables.ledger.rows, ("votes", "attempts"))
    agreements = {vote.question_id: vote.agreement for vote in votes}
    assert [agreements[f"given-{n}"] for n in range(5)] == [0.5, 0.5, 0.5, 1, 0]
    assert (len(votes), len(attempts), len(played.rollouts["solver"])) == (5, 40, 20)
