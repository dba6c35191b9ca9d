"""Words the pages of a run, a version and a model."""

from collections.abc import Mapping
from typing import Any

from flows.mlflow.notes import plain
from flows.results.markdown import bullets, paragraphs
from flows.results.rounds import Results
from flows.results.timings import FAILED, FINISHED, KILLED, RUNNING, SCHEDULED
from flows.results.verdict import Conclusion
from flows.workspace.servers import public_uri, tracking_uri

STATUS, VERDICT, USE, ALARMS = range(4)  # the parts of a run's description
LONGEST_CAUSE, LONGEST_ALARM = 1000, 300  # MLflow cuts a tag off at 8,000 letters
QUESTION = "What is 17 plus 25?"
LABELS = {  # of a version's tags
    "scored_on": "Score",
    "change": "Change from the base model, in points (95% interval)",
    "validation": "On validation",
    "settings": "Settings that differ between runs",
    "base_model": "Base model",
}
RESUME = "`coevo run` with these settings goes on from there."


def status_note(status: str, cause: str, scored: int, rounds: int) -> str:
    done = f"{max(scored, 0)} of {rounds} rounds"
    cause = plain(cause[:LONGEST_CAUSE])
    return {
        FINISHED: "",
        RUNNING: f"**Running.** It has done {done}.",
        SCHEDULED: f"**Waiting** after {done}. {RESUME}",
        FAILED: paragraphs(f"**Failed** after {done}. The cause: {cause}", RESUME),
        KILLED: f"**Stopped** after {done}. {cause} {RESUME}",
    }[status]


def verdict_note(conclusion: Conclusion) -> str:
    reasons = " ".join(map(plain, conclusion.reasons))
    return f"**Verdict: {conclusion.verdict}.** {reasons}"


def alarms_note(results: Results, conclusion: Conclusion) -> str:
    """Gives the newest message of each kind of alarm, with all the rounds that raised it."""
    lines = []
    for name, alarm in {alarm.name: alarm for alarm in results.alarms}.items():
        rounds = [str(one.round) for one in results.alarms if one.name == name]
        also = f" (also in {', '.join(rounds[:-1][-10:])})" * (len(rounds) > 1)
        lines.append(f"Round {alarm.round}{also}: {alarm.message[:LONGEST_ALARM]}")
    lists = {"Cautions": bullets(conclusion.cautions, plain), "Alarms": bullets(lines, plain)}
    return paragraphs(*(f"**{title}**\n\n{items}" for title, items in lists.items() if items))


def use_note(best: int | None, versions: Mapping[int, Any], is_real: bool) -> str:
    """Says how to load a run's model by its number, because a later run takes the aliases."""
    round = best or max(versions)
    model, number = versions[round].name, versions[round].version
    link = f"[version {number} of {plain(model)}](#/models/{model}/versions/{number})"
    which = "the best on validation" if best else "the last"
    why = _why_no_best(best) if is_real else "A control's models are kept apart; none is `best`."
    lines = f"**Its model.** Round {round}, {which}, is {link}. {why}"
    return paragraphs(lines.strip(), snippet("solver", f"{model}/{number}"))


def aliases_note(best: int | None, versions: Mapping[int, Any], run_link: str) -> str:
    latest = versions[last := max(versions)]
    return paragraphs(
        f"`@latest` is version {latest.version}: round {last} of {run_link}.",
        f"`@best` is version {versions[best].version}: round {best}, the best on validation."
        if best
        else _why_no_best(best),
        snippet("solver", f"{latest.name}@{'best' if best else 'latest'}"),
    )


def _why_no_best(best: int | None) -> str:
    if best is None:
        return "There is no `best`, because `eval.validation` names no questions to choose by."
    return "" if best else "There is no `best`, because validation prefers the base model."


def version_note(model: str, number: str, tags: Mapping[str, str], run_link: str) -> str:
    """Describes a version, with the round and the score first, since the list shows no more."""
    role, round = tags.get("role", "solver"), tags["round"]
    title = f"Round {round}" if round != "0" else "The untrained base model"
    title += f", {tags['score']}" if "score" in tags else ""
    control = (
        f"This is a control ({plain(tags['control'])}), only for comparison."
        if "control" in tags
        else ""
    )
    facts = [f"{label}: {tags[key]}" for key, label in LABELS.items() if key in tags]
    again = "same_as" in tags and (
        f"These are the weights of version {tags['same_as']}, registered again as `@latest`."
    )
    return paragraphs(
        f"{title}: the {role} of {run_link}. {control}".strip(),
        bullets(facts, plain),
        again or "",
        snippet(role, f"{model}/{number}"),
    )


def snippet(role: str, version: str) -> str:
    uri = f"models:/{version}"
    connect = f"mlflow.set_tracking_uri({public_uri()!r})"
    if public_uri() != tracking_uri():
        connect = "# MLFLOW_TRACKING_URI must name this server, with your password."
    use = f'print(mlflow.artifacts.download_artifacts("{uri}"))  # the folder of its weights'
    if role == "solver":
        use = f'solver = mlflow.pyfunc.load_model("{uri}")\nprint(solver.predict(["{QUESTION}"]))'
    return f"```python\nimport mlflow\n\n{connect}\n{use}\n```"
