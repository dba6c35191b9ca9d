"""Loads the test and validation sets that the settings ask for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coevo_core.config.evaluation import Evaluation
from coevo_core.config.sets import BENCHMARKS, CLOZE, SUITES, Member
from coevo_core.data.catalog import WRITTEN
from coevo_core.data.cloze import cloze
from coevo_core.data.columns import plain
from coevo_core.data.files import SUFFIXES
from coevo_core.data.overlap import overlapping, quoting
from coevo_core.data.sources import Loader, is_file, load_items
from coevo_core.errors import InputError
from coevo_core.grading.questions import text_key
from coevo_core.progress import log
from coevo_core.records import TEXT, HeldOut, Item, Passage

TEST, VALIDATION, SEEN, KEEP, NO_TOOLS = "test", "validation", "seen", "keep", "no_tools"
NO_IMAGE = "no_image"
AVERAGES = {TEST: "average"} | {
    split: f"{split}_average" for split in (VALIDATION, SEEN, KEEP, NO_TOOLS, NO_IMAGE)
}
UNKNOWN_SIZE = 1000
OPENING = 80  # characters that tell a passage


@dataclass(frozen=True)
class QuestionSet:
    """Describes a set to score.

    With `by_samples`, its accuracy is the mean over its samples and not the greedy reply's.
    """

    split: str
    source: str
    name: str
    group: str
    samples: int
    by_samples: bool = False

    def again_as(self, split: str) -> "QuestionSet":
        return replace(self.part(split), split=split)

    def part(self, suffix: str) -> "QuestionSet":
        return replace(self, name=f"{self.name}_{suffix}", group=f"{self.group}_{suffix}")


def question_sets(settings: Evaluation) -> list[QuestionSet]:
    """Lists the sets that the settings name, without reading any data."""
    sources = settings.sources
    taken = Counter([*AVERAGES.values(), *map(_short_name, sources)])
    taken.update(name for m in _members(sources) for name in {m.name, m.group})
    sets = []
    splits = {TEST: settings.datasets, VALIDATION: settings.validation, SEEN: settings.seen}
    splits[KEEP] = settings.keep
    for split, named in splits.items():
        for source in named:
            for name, group, samples in SUITES.get(source, ()):
                sets.append(QuestionSet(split, name, name, group, samples, bool(samples)))
            if source not in SUITES:
                name = _short_name(source) if taken[_short_name(source)] == 1 else source
                sets.append(QuestionSet(split, source, name, name, settings.samples))
    return sets


def reader_of(source: str, settings: Evaluation, own: Loader) -> Loader:
    """A set to keep is of another task than the run's, so its columns tell its kind."""
    return load_items if source in settings.keep else own


def load_held_out(
    settings: Evaluation, passages: Sequence[Passage] = (), load: Loader = load_items
) -> list[HeldOut]:
    """Loads every set, less the validation questions that copy a test question."""
    rows: list[HeldOut] = []
    tested: list[str] = []
    for one in question_sets(settings):
        read = reader_of(one.source, settings, load)
        items = cloze(passages) if one.source == CLOZE else read(one.source, settings.names)
        bare = next((item for item in items if item.kind == TEXT and not item.passage), None)
        if bare and settings.context == "passage":
            raise InputError(f"eval.context is passage, and '{bare.id}' in {one.source} has none")
        if one.split == TEST:
            tested += [item.question for item in items]
        elif one.split == VALIDATION and (
            copies := overlapping((item.question for item in items), tested)
        ):
            shared = [item for item in items if item.question in copies]
            if len(shared) == len(items):
                raise InputError(f"every question of {one.source} is also in eval.datasets")
            log.warning(
                f"{one.source}: {len(shared)} of {len(items)} questions are also in eval.datasets, "
                f"and are left out of validation (the first has the id {shared[0].id})"
            )
            items = [item for item in items if item.question not in copies]
        for item, trained in zip(items, _trained(items, passages), strict=True):
            content = (item.question, item.answer, item.kind, item.passage, item.document)
            rows.append(HeldOut(0, one.split, one.name, item.id, *content, trained))
    return rows


def _trained(items: Sequence[Item], passages: Sequence[Passage]) -> list[bool | None]:
    """Says whether each is on a document that trains, by a passage's opening or else its name.

    All are None if none is on the corpus.
    """
    if items[0].kind != TEXT:
        return [None] * len(items)
    known = {text_key(p.text)[:OPENING]: not p.held_out for p in passages}
    named: dict[str, bool] = {}
    for source, held_out in {(p.source, p.held_out) for p in passages}:
        file, _, title = source.partition("#")
        names = (source, title) if title else (file, Path(file).name, Path(file).stem)
        for name in map(plain, names):
            named[name] = named.get(name, False) or not held_out
    found = [
        known.get(text_key(i.passage or "")[:OPENING], named.get(plain(i.document or "")))
        for i in items
    ]
    return [bool(one) for one in found] if any(one is not None for one in found) else found


def kept_from_training(rows: Iterable[HeldOut]) -> Iterator[str]:
    return (row.question for row in rows if row.split != SEEN)


def leaking(texts: Iterable[str], rows: Sequence[HeldOut]) -> set[str]:
    """Returns the passages that hold a question which is kept from training.

    A question on a document that trains is meant to resemble it, so only its very words count.
    """
    on_trained = kept_from_training(row for row in rows if row.trained)
    others = kept_from_training(row for row in rows if not row.trained)
    return quoting(texts, others, exactly=on_trained)


def planned_replies(settings: Evaluation, load: Loader = load_items) -> int:
    """Counts the replies of one evaluation, and guesses the size of a set on the hub."""
    total = 0
    for one in question_sets(settings):
        size = BENCHMARKS[one.source].size if one.source in BENCHMARKS else UNKNOWN_SIZE
        if one.source in WRITTEN or is_file(one.source):
            read = reader_of(one.source, settings, load)
            size = len(read(one.source, settings.names, quiet=True))
        total += min(size, settings.limit or size) * (1 + one.samples)
    return total


def _members(sources: Iterable[str]) -> Iterator[Member]:
    return (member for source in sources for member in SUITES.get(source, ()))


def _short_name(source: str) -> str:
    if not is_file(source):
        return source
    path = Path(source)
    while path.suffix.lower() in SUFFIXES:
        path = path.with_suffix("")
    return path.name
