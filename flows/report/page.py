"""Puts the report's parts into its templates, which escape all text."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from coevo_core.config.validation import leaves
from coevo_core.evaluation.verdicts import in_points, metric_in_words, percent
from coevo_core.images import store
from coevo_core.images.marks import images_in, without_images
from coevo_core.recipe.traits import has_images
from flows.report import answers, breakdown, opening, practice, scores, status, training
from flows.report.glossary import Glossary
from flows.report.judging import Judging
from flows.report.lengths import Lengths
from flows.report.others import Others
from flows.report.store import Stored
from flows.results import summary, words
from flows.results.rounds import Results
from flows.results.verdict import Conclusion
from tasks.files import BASELINES, HEALTH, IMAGES, PROTOCOLS

MOST_CHARACTERS, OPENING_CHARACTERS = 1200, 240
THUMBNAIL = 256  # pixels


def render(results: Results, conclusion: Conclusion) -> str:
    style, script = (
        files("flows.report").joinpath("templates", name).read_text(encoding="utf-8")
        for name in ("page.css", "page.js")
    )
    environment, is_tested = _environment(), bool(results.settings.eval.datasets)
    is_shortened = results.judged > 0 and results.recipe.shortens
    environment.globals["glossary"] = Glossary()
    environment.filters["thumbnails"] = _thumbnails if has_images(results.recipe) else lambda _: []
    return environment.get_template("page.html").render(
        style=style,
        script=script,
        policy="img-src data:; "
        * has_images(results.recipe)
        + f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'",
        results=results,
        settings=results.settings,
        conclusion=conclusion,
        status=status.Status(results),
        run=opening.Opening(results),
        scores=scores.Scores(results, conclusion.comparisons) if is_tested else None,
        answers=answers.Answers(results) if is_tested else None,
        breakdown=breakdown.Breakdown(results),
        judging=Judging(results),
        stored=Stored(results),
        others=Others(results),
        lengths=Lengths(results) if is_tested and is_shortened else None,
        practice=practice.Practice(results),
        training=training.Training(results),
        health=results.read(HEALTH),
        audits=summary.audits(results),
        baselines=[one for one in results.read(BASELINES, 0) if not one.with_source],
        protocols=results.read(PROTOCOLS, 0),
        every_setting=[(key, value) for key, _, value in leaves(results.settings)],
    )


def _thumbnails(question: str) -> list[str]:
    store.look_in(*(folder.path(0) for folder in IMAGES.values()))
    return [store.data_url(image, THUMBNAIL) for image in images_in(question)]


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("flows.report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": lambda share: "" if share is None else percent(share),
        "number": lambda value, places=0: "" if value is None else f"{value:,.{places}f}",
        "points": in_points,
        "metric": metric_in_words,
        "counted": words.counted,
        "reason": words.reason_in_words,
        "alarm": words.alarm_in_words,
        "spelled": words.spelled_out,
        "words": without_images,
        "clipped": clipped,
        "opening": first_words,
    }
    return environment


def clipped(text: str) -> str:
    """Leaves out the middle of a long text, because a reply's answer is at its end."""
    half = MOST_CHARACTERS // 2
    if len(text) <= MOST_CHARACTERS + half // 4:
        return text
    return f"{text[:half]} [… {len(text) - 2 * half:,} characters not shown …] {text[-half:]}"


def first_words(text: str, most: int = OPENING_CHARACTERS) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[:most].rstrip()}…"


def _hash(source: str) -> str:
    """Lets the browser use that style sheet or script, and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
