"""The test and validation sets that the settings ask for."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from coevo_core.checking.questions import gist
from coevo_core.config.evaluation import Evaluation
from coevo_core.datasets.catalog import BENCHMARKS, SUITES, WRITTEN, Member
from coevo_core.datasets.files import SUFFIXES
from coevo_core.datasets.sources import is_file, load_items
from coevo_core.errors import InputError
from coevo_core.progress import log
from coevo_core.records import HeldOut

TEST, VALIDATION, SEEN, NO_TOOLS = "test", "validation", "seen", "no_tools"
AVERAGES = {TEST: "average"} | {split: f"{split}_average" for split in (VALIDATION, SEEN, NO_TOOLS)}
UNKNOWN_SIZE = 1000


@dataclass(frozen=True)
class QuestionSet:
    """With `by_samples`, its accuracy is the mean over its samples and not the greedy reply's."""

    split: str
    source: str
    name: str
    group: str
    samples: int
    by_samples: bool = False

    def without_tools(self) -> "QuestionSet":
        name, group = (f"{own}_{NO_TOOLS}" for own in (self.name, self.group))
        return replace(self, split=NO_TOOLS, name=name, group=group)


def question_sets(settings: Evaluation) -> list[QuestionSet]:
    """Reads no data."""
    sources = settings.sources
    taken = Counter([*AVERAGES.values(), *map(_short_name, sources)])
    taken.update(name for m in _members(sources) for name in {m.name, m.group})
    sets = []
    splits = {TEST: settings.datasets, VALIDATION: settings.validation, SEEN: settings.seen}
    for split, named in splits.items():
        for source in named:
            for name, group, samples in SUITES.get(source, ()):
                sets.append(QuestionSet(split, name, name, group, samples, bool(samples)))
            if source not in SUITES:
                name = _short_name(source) if taken[_short_name(source)] == 1 else source
                sets.append(QuestionSet(split, source, name, name, settings.samples))
    return sets


def load_held_out(settings: Evaluation) -> list[HeldOut]:
    """A validation question that is also a test question stays a test question only."""
    rows: list[HeldOut] = []
    tested: set[str] = set()
    for one in question_sets(settings):
        items = load_items(one.source, settings.columns.model_dump())
        if one.split == TEST:
            tested.update(gist(item.question) for item in items)
        elif one.split == VALIDATION and (
            shared := [i for i in items if gist(i.question) in tested]
        ):
            if len(shared) == len(items):
                raise InputError(f"every question of {one.source} is also in eval.datasets")
            log.warning(
                f"{one.source}: {len(shared)} of {len(items)} questions are also in eval.datasets, "
                f"and are left out of validation (the first has the id {shared[0].id})"
            )
            items = [item for item in items if gist(item.question) not in tested]
        rows += [HeldOut(0, one.split, one.name, i.id, i.question, i.answer, i.kind) for i in items]
    return rows


def kept_from_training(rows: Iterable[HeldOut]) -> Iterator[str]:
    return (row.question for row in rows if row.split != SEEN)


def planned_replies(settings: Evaluation) -> int:
    """For one evaluation. Downloads nothing, so it guesses the size of a set on the hub."""
    total = 0
    for one in question_sets(settings):
        size = BENCHMARKS[one.source].size if one.source in BENCHMARKS else UNKNOWN_SIZE
        if one.source in WRITTEN or is_file(one.source):
            size = len(load_items(one.source, settings.columns.model_dump(), quiet=True))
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
