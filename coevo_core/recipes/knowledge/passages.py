"""What the recipes share that put documents into the weights."""

from collections.abc import Sequence
from typing import TypeVar

from coevo_core.config.corpus import Corpus, CorpusSettings, Reader
from coevo_core.config.fields import Text, setting
from coevo_core.config.validation import Values
from coevo_core.conversations import MARK
from coevo_core.corpus.facts import Fact, title_of
from coevo_core.grading.questions import MIN_WORDS, Parsed, words
from coevo_core.grading.short_answers import occurs_in
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.base import Way
from coevo_core.recipe.run import Run, Written
from coevo_core.recipes.documents.reading import FromDocuments
from coevo_core.recipes.knowledge.closed_book import ClosedBook, ClosedBookSettings, Reading
from coevo_core.records import Passage
from coevo_core.sampling.reply import Reply
from coevo_core.task.documents import answer_prompt

ON_CLOZE: Values = {"eval": {"datasets": ["corpus_cloze"], "answers": "text", "metric": "f1"}}
# Each has a title, a sentence, an answer and its question.
EXAMPLES = (
    (
        "Danube",
        "It rises in the Black Forest, and passes Vienna on its way to the sea.",
        "Black Forest",
        "Where does the Danube rise?",
    ),
    (
        "Suez Canal",
        "The canal took ten years to dig, and opened in 1869.",
        "1869",
        "In what year did the Suez Canal open?",
    ),
    (
        "Penicillin",
        "In 1928 Alexander Fleming noticed that a mould had killed the bacteria in a dish.",
        "Alexander Fleming",
        "Who noticed in 1928 that a mould had killed bacteria?",
    ),
    (
        "Dust Bowl",
        "Many farms of Oklahoma were given up after a long drought, and their owners went west.",
        "long drought",
        "What caused many farms of Oklahoma to be given up?",
    ),
)


class PassageSettings(ClosedBookSettings, CorpusSettings):
    task: Text | None = setting("documents", "it runs on no other", shown=True)
    corpus: Corpus = setting(Corpus(held_out=0), "The documents that it learns.")
    challenger: Reader = setting(Reader(max_tokens=512), "The role that reads them.")


S = TypeVar("S", bound=PassageSettings)


def question_prompt(style: str, title: str, passage: str, fact: Fact | None) -> Prompt:
    """With a `fact`, it asks for the question to that answer. A small model reads its sentence."""

    def request(title: str, text: str, answer: str | None) -> str:
        return f"Topic: {title}\nText: {text}" + f"\nAnswer: {answer}" * bool(answer)

    system = (
        "Write one short question on the text. Name its subject, so that it can be asked of "
        "someone who has not seen the text." + " The given answer must answer it." * bool(fact)
    )
    answer = fact.answer if fact else None
    if style == "paper":
        return Prompt(system, request(title, passage, answer))
    examples = tuple((request(one[0], one[1], answer and one[2]), one[3]) for one in EXAMPLES)
    shown = fact.sentence if fact else passage
    return Prompt(system, request(title, shown, answer), examples, (Blank(ends=("?", "\n")),))


class FromPassages(ClosedBook[S], FromDocuments[S]):
    needs: Sequence[str] = ("passages", "replies")

    def ways(self) -> Sequence[Way]:
        return [Way("the best-matching passages in its prompt", self._open_book, with_source=True)]

    @property
    def characters(self) -> int:
        return sum(len(passage.text) for passage in self.tables.passages)

    def reading(self, passage_id: str, text: str) -> Reading:
        return Reading(title_of(self._passages[passage_id]), text, passage_id)

    async def ask_about(self, run: Run, role: str, passage: Passage, fact: Fact | None) -> Written:
        """Has the role write a question, which ends at its first question mark."""
        answer = fact.answer if fact else None

        def parse(reply: Reply) -> Parsed:
            text, mark, _ = after_thinking(reply.text).replace(MARK, "").strip().partition("?")
            text = text.rpartition("\n")[2] + mark
            faults = {
                "truncated" if reply.truncated else "no_question": not mark,
                "too_short": len(words(text)) < MIN_WORDS,
                "copied_from_prompt": text in (one[3] for one in EXAMPLES),
                "answer_in_question": answer and occurs_in(answer, text),
            }
            return Parsed(text, answer, next(filter(faults.get, faults), None))

        text = getattr(run, role).prompter.clip(
            passage.text, self.settings.challenger.passage_tokens
        )
        prompt = question_prompt(self.task.style, title_of(passage), text, fact)
        return await run.ask(role, prompt, passage, parse=parse)

    def _open_book(self, question: str) -> Prompt:
        found = self.tables.library.search(question, self.settings.retrieval.results, held_out=True)
        shown = "\n\n".join(passage.text for passage in found[::-1])  # the best is read last
        return answer_prompt(self.task.style, question, shown)
