"""Reads the documents once, so that every stage sees the same passages."""

from coevo_core.corpus.indexes import Dense
from coevo_core.corpus.passages import error_lines, read_corpus
from coevo_core.progress import log
from tasks.files import CHECKED, DOCUMENTS, INDEX, PASSAGES
from tasks.stage import Job, Stage


def load_corpus(job: Job) -> None:
    documents, passages = read_corpus(job.settings.corpus)
    job.write(DOCUMENTS, documents)
    job.write(PASSAGES, passages)
    log.info(
        f"{len(passages):,} passages from {sum(bool(one.passages) for one in documents):,} "
        f"documents, of which {sum(one.held_out for one in documents):,} are held out; "
        f"{sum(one.duplicates for one in documents):,} duplicates dropped"
    )
    held = {document.source for document in documents if document.held_out}
    if copies := sum(one.held_out and one.source not in held for one in passages):
        log.info(f"{copies:,} passages copy a held-out document, and are held out with it")
    if lines := error_lines(documents):
        log.warning("\n".join(["not all was read; the table documents has every cause:", *lines]))


def embed_corpus(job: Job) -> None:
    texts, settings = [passage.text for passage in job.stream(PASSAGES)], job.settings
    Dense.embed(texts, settings.embeddings.model, settings.compute.device).save(job.output(INDEX))


LOAD_CORPUS = Stage(
    name="load_corpus",
    version=3,
    run=load_corpus,
    params=("corpus",),
    inputs=(CHECKED,),
    outputs=(DOCUMENTS, PASSAGES),
)

EMBED_CORPUS = Stage(
    name="embed_corpus",
    version=1,
    run=embed_corpus,
    params=("embeddings",),
    inputs=(PASSAGES,),
    outputs=(INDEX,),
    accelerator=True,
)
