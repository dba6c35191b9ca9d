"""Sets a model's games beside random play from the same seeds."""

from coevo_core.data.held_out import TEST
from coevo_core.evaluation import intervals
from coevo_core.evaluation.verdicts import percent
from coevo_core.records import GAME
from coevo_core.task.environment import RANDOM_PLAY
from flows.results.rounds import Results

GAMES = """
    select greedy_correct as greedy, samples_correct / nullif(samples, 0) as sampled,
        credit[$3] as chance
    from marks where round = $1 and split = $2 and grading = 'lenient' order by dataset, item_id
"""
UNKNOWN = (
    "Random play cannot be had, because the environment does not list its valid actions at every "
    'move. Give them in info["actions"], or in the setting environment.actions.'
)
OFF = "Random play was not measured, because environment.random_games is 0."
STANDINGS = {"better": "clearly ahead of", "worse": "clearly behind"}


def beside_random_play(results: Results) -> list[str]:
    """Returns one sentence on the last round if the task is an environment, and else none."""
    if results.recipe.task.kind != GAME:
        return []
    games = results.tables.rows(GAMES, results.judged, TEST, RANDOM_PLAY)
    chances = [game["chance"] for game in games]
    if not games or None in chances:
        return [UNKNOWN if results.settings.environment.random_games else OFF]
    is_sampled = results.settings.eval.metric == "pass@1"
    wins = [game["sampled" if is_sampled else "greedy"] for game in games]
    own, chance = intervals.one_set(wins), intervals.one_set(chances)
    gap = intervals.change(own, chance)
    standing = STANDINGS.get(intervals.verdict(gap), "not clearly ahead of")
    return [
        f"Random valid moves win {percent(intervals.level(chance).value)} of the games from the "
        f"same seeds. The {'trained' if results.last else 'base'} model wins "
        f"{percent(intervals.level(own).value)}, which is {standing} random play: the difference "
        f"in points is {100 * gap.value:+.1f} ({100 * gap.low:+.1f} to {100 * gap.high:+.1f})."
    ]
