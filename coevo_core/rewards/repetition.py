"""R-Zero's repetition penalty: a question pays its cluster's share of the batch."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from coevo_core.grading.questions import text_key, words

MAX_ORDER = 4
NO_MATCH = 0.1


def cluster_shares(
    questions: Sequence[str | None],
    threshold: float,
    *,
    merge_templates: bool = False,
    distances: Callable[[Sequence[str]], NDArray[np.float64]] | None = None,
) -> list[float]:
    """Clusters merge while their mean distance, by default 1 - BLEU, is below the threshold.

    None stands for a malformed question, which is a cluster of its own. With `merge_templates`,
    questions that differ only in their numbers count as copies of the first of them.
    """
    texts = [question for question in questions if question is not None]
    if merge_templates:
        first: dict[str, str] = {}
        texts = [first.setdefault(template(text_key(t)), t) for t in texts]
    clusters = [1] * len(texts)
    if len(texts) > 1:
        tree = linkage(squareform((distances or bleu_distances)(texts)), method="average")
        clusters = fcluster(tree, np.nextafter(threshold, 0), criterion="distance").tolist()
    sizes = Counter(clusters)
    size_of_next = (sizes[cluster] for cluster in clusters)
    return [(1 if text is None else next(size_of_next)) / len(questions) for text in questions]


def template(question: str) -> str:
    """Returns the text with every number as 0."""
    return re.sub(r"\d+(\.\d+)?", "0", question)


def bleu_distances(texts: Sequence[str]) -> NDArray[np.float64]:
    """Gives 1 - BLEU(earlier text, later text), mirrored. Exact copies are at distance 0."""
    distinct = {text: index for index, text in enumerate(dict.fromkeys(texts))}
    bleu = _bleu([words(text) for text in distinct])
    np.fill_diagonal(bleu, 1)
    rows = [distinct[text] for text in texts]
    upper = np.triu(1 - bleu[np.ix_(rows, rows)], k=1)
    return np.clip(upper + upper.T, 0, 1)


def _bleu(sentences: Sequence[list[str]]) -> NDArray[np.float64]:
    """Gives the sentence BLEU of each row against each column, smoothed by NLTK's method 1."""
    lengths = np.array([max(len(sentence), 1) for sentence in sentences], dtype=np.float64)
    log_bleu = np.minimum(0, 1 - lengths[None, :] / lengths[:, None])
    for order in range(1, MAX_ORDER + 1):
        matches = _clipped_matches(sentences, order)
        if order == 1:
            log_bleu[matches == 0] = -np.inf
        totals = np.maximum(lengths - order + 1, 1)
        log_bleu += np.log(np.maximum(matches, NO_MATCH) / totals[:, None]) / MAX_ORDER
    return np.exp(log_bleu)


def _clipped_matches(sentences: Sequence[list[str]], order: int) -> NDArray[np.float64]:
    # With a column per k-th occurrence of an n-gram, a dot product sums the smaller counts.
    column_of: dict[tuple[tuple[str, ...], int], int] = {}
    rows, columns = [], []
    for row, sentence in enumerate(sentences):
        seen: Counter[tuple[str, ...]] = Counter()
        for start in range(len(sentence) - order + 1):
            gram = tuple(sentence[start : start + order])
            seen[gram] += 1
            rows.append(row)
            columns.append(column_of.setdefault((gram, seen[gram]), len(column_of)))
    shape = (len(sentences), len(column_of))
    present = csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)
    return (present @ present.T).toarray()
