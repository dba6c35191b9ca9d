"""The vocabulary of a round. Each record is a row, and its fields declare the table's schema."""

from dataclasses import dataclass, field

# The kinds of question: what a reply must end in.
ANSWER, CODE, CALLS = "answer", "code", "calls"
TEXT, INSTRUCTIONS, RUBRIC = "text", "instructions", "rubric"
GAME, IMAGES = "game", "images"

ENCODER = "encoder"  # the name of the role that embeds texts, which writes none
TEMPLATE = "template"  # the `source` of a question that no model wrote


@dataclass(frozen=True)
class Document:
    """A document is a file, or its rows that share a title. `problem` says what was not read.

    `encoding` is there if it had to be guessed.
    """

    round: int
    source: str
    passages: int = 0
    duplicates: int = 0
    held_out: bool = False
    problem: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Passage:
    """A passage is a part of `source`. Only an evaluation may show one that is `held_out`."""

    round: int
    passage_id: str
    source: str
    text: str
    held_out: bool = False


@dataclass(frozen=True)
class Question:
    """A question is one reply of the challenger. `problem` says why it cannot be used.

    A given question that joins a round's has a row too. `parent` is the one that it was made from.
    A recipe may note what its writer was `asked`, and any `measures` of it.
    """

    round: int
    question_id: str
    text: str
    claimed_answer: str | None
    problem: str | None
    reply: str
    weights: str
    source: str = "challenger"
    parent: str | None = None
    tokens: int = 0
    topic: str | None = None
    passage_id: str | None = None
    measures: dict[str, float] = field(default_factory=dict, hash=False)
    asked: str | None = None

    @property
    def label(self) -> str | None:
        return self.claimed_answer


@dataclass(frozen=True)
class Attempt:
    """An attempt is a `role`'s reply to a question. With no `answer` it abstains from the vote."""

    round: int
    question_id: str
    sample: int
    text: str
    answer: str | None
    truncated: bool
    tokens: int
    weights: str
    tool_calls: int = 0
    answered_by: str = "solver"


@dataclass(frozen=True)
class Vote:
    """`agreement` is the label's share of all samples: consistency, not correctness.

    If the attempts were `checked`, the label is not their own, and the agreement is their success.
    """

    round: int
    question_id: str
    label: str | None
    agreement: float
    samples: int
    abstentions: int
    tied: bool
    timeouts: int
    stopped_early: bool = False
    mean_calls: float = 0.0  # of a tool, in an attempt
    checked: bool = False


@dataclass(frozen=True)
class Decision:
    """It says whether a question trains, and why. `confidence` is its vote's agreement."""

    round: int
    question_id: str
    kept: bool
    reason: str
    text: str
    label: str | None
    confidence: float | None = None
    # Under their own names, these would make a join with `questions` ambiguous.
    on_topic: str | None = None
    on_passage: str | None = None

    @property
    def passage_id(self) -> str | None:
        return self.on_passage


@dataclass(frozen=True)
class PoolEntry:
    """This question is in the pool at the end of `round`. Given ones `joined` it in round 0.

    Its writer was shown `request`. `success` is the solver's, in the round it was `visited`.
    Once it is `drawn`, it waits until all the others have been.
    """

    round: int
    question_id: str
    text: str
    label: str | None = None
    solution: str | None = None
    joined: int = 0
    request: str | None = None
    visited: int = 0
    success: float = 0.0
    kind: str = ANSWER
    drawn: bool = False


@dataclass(frozen=True)
class Count:
    """A recipe carries this number into the next round."""

    round: int
    name: str
    value: float


@dataclass(frozen=True)
class Spent:
    """A shard of one of the recipe's own maps sampled these tokens."""

    round: int
    stage: str
    tokens: int


@dataclass(frozen=True)
class Verdict:
    """A verdict is one reply of a judge. If it is unreadable, it has no score."""

    round: int
    question_id: str
    subject: str
    answer: str | None
    reply: str
    score: float | None
    criterion: str | None = None
    judge_tokens: int = 0


@dataclass(frozen=True)
class RolloutRow:
    """This reply was sampled in training, and first used at optimiser step `step`.

    The replies of one episode, such as the moves of a game, share an `episode_id`, and `turn`
    numbers them from 0.
    """

    round: int
    role: str
    step: int
    group_id: int
    question_id: str | None
    text: str
    label: str | None
    problem: str | None
    truncated: bool
    tokens: int
    reward: float
    parts: dict[str, float]
    advantage: float
    passage_id: str | None = None
    episode_id: str | None = None
    turn: int | None = None


@dataclass(frozen=True)
class Step:
    """It records an optimiser step. From `reward` on, its fields describe the step's batch."""

    round: int
    role: str
    step: int
    loss: float
    grad_norm: float
    kl: float | None
    clipped: float
    reward: float
    entropy: float
    signal: float
    truncated: float
    sampler_gap: float | None = None
    sampler_ratio: float | None = None
    tokens: int = 0  # sampled since the step before, by all roles


@dataclass(frozen=True)
class Item:
    """An item is a question and its true answer, with the working if its file has that.

    For code, calls, instructions and rubrics, the answer is the JSON of what is checked. A text
    answer has a line for each accepted wording, and may come from a `passage` of a `document`.
    """

    id: str
    question: str
    answer: str
    solution: str = field(default="", compare=False)
    kind: str = ANSWER
    passage: str | None = None
    document: str | None = None


@dataclass(frozen=True)
class HeldOut:
    """It is an item of a test or validation set. `trained` says whether its document trains."""

    round: int
    split: str
    dataset: str
    item_id: str
    question: str
    answer: str
    kind: str = ANSWER
    passage: str | None = None
    document: str | None = None
    trained: bool | None = None


@dataclass(frozen=True)
class Eval:
    """It is one graded reply to a held-out question. The greedy one has no `sample` number.

    `chosen` marks the sample that passes most of the solver's own tests, if it writes any.
    `credit` is partial, by metric. `verdicts` is the JSON of a judge's replies, and `others` that
    of the other replies which the recipe sets beside a greedy one.
    """

    round: int
    split: str
    dataset: str
    item_id: str
    greedy: bool
    sample: int | None
    question: str
    reference: str
    text: str
    answer: str | None
    correct: bool
    lenient_answer: str | None
    lenient_correct: bool
    truncated: bool
    timed_out: bool
    tokens: int
    weights: str
    kind: str = ANSWER
    error: str | None = None
    tool_calls: int = 0
    chosen: bool = False
    document: str | None = None
    credit: dict[str, float] = field(default_factory=dict)
    lenient_credit: dict[str, float] = field(default_factory=dict)
    verdicts: str | None = None
    others: str | None = None


@dataclass(frozen=True)
class Mark:
    """A mark sums up one question's replies under one grading. Every score derives from marks."""

    round: int
    split: str
    dataset: str
    item_id: str
    grading: str
    greedy_correct: bool
    samples: int
    samples_correct: int
    majority_correct: bool
    agreement: float | None
    no_answer: float
    truncated: float
    chosen_correct: bool | None = None
    document: str | None = None
    credit: dict[str, float] = field(default_factory=dict)
    greedy_readable: bool = False


@dataclass(frozen=True)
class Baseline:
    """It is one way to ask the untrained model, with its headline score on `split`.

    One `with_source` reads what the trained model does without, and is never chosen.
    """

    round: int
    way: str
    split: str
    score: float
    chosen: bool
    with_source: bool = False


@dataclass(frozen=True)
class Protocol:
    """It says how a set was scored. Scores compare only if all of it but the round is equal."""

    round: int
    split: str
    dataset: str
    averaged_in: str
    by_samples: bool
    questions: str
    prompt: str
    max_tokens: int
    samples: int
    temperature: float
    grader: int
    metric: str
    grading: str
    seconds: float | None = None  # that a program may take
    judge: str | None = None


@dataclass(frozen=True)
class Score:
    """A score is one metric on one set or average, with its paired change and 95% intervals.

    The change is from round 0, unless a free `baseline` beat that. `in_answers` is the part of it
    on the questions to which both models gave a readable answer.
    """

    round: int
    split: str
    dataset: str
    metric: str
    grading: str
    headline: bool
    items: int
    score: float
    low: float
    high: float
    no_answer: float
    truncated: float
    change: float | None = None
    change_low: float | None = None
    change_high: float | None = None
    verdict: str | None = None
    p_value: float | None = None
    model_judged: bool = False
    baseline: str | None = None
    in_answers: float | None = None
    in_answers_low: float | None = None
    in_answers_high: float | None = None


@dataclass(frozen=True)
class Health:
    """It holds a round's signs of collapse, and the `tokens` that it sampled for training."""

    round: int
    diversity: float | None
    novelty: float | None
    kept: int
    top_label: str | None
    top_label_share: float | None
    agreement: float | None
    question_words: float | None
    reply_tokens: float | None
    truncated: float | None
    challenger_entropy: float | None
    solver_entropy: float | None
    vote_accuracy: float | None
    votes_checked: int
    verdicts: int = 0
    unreadable: float | None = None
    judge_agreement: float | None = None
    verdicts_checked: int = 0
    tokens: int = 0


@dataclass(frozen=True)
class Alarm:
    round: int
    name: str
    message: str


@dataclass(frozen=True)
class Gate:
    """The next round starts from the weights of round `kept`. A rolled-back one has a `reason`."""

    round: int
    kept: int
    reason: str | None = None


@dataclass(frozen=True)
class Audit:
    """An audit is a second opinion on a kept question. It may have found no `answer`."""

    round: int
    question_id: str
    auditor: str
    text: str
    label: str
    answer: str | None
    agrees: bool
