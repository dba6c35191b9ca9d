"""Puts the codes that the tables hold into plain words, for every page that shows one."""

from typing import NamedTuple

from coevo_core.config.evaluation import AlarmName

# Why a question was kept or dropped, or what was wrong with a reply.
REASONS = {
    "kept": "kept for training",
    "replayed": "brought back from an earlier round",
    # How it was written.
    "truncated": "cut off at the length limit",
    "no_question_tags": "no question was marked in the text",
    "no_boxed_answer": "came without a marked answer",
    "empty_question": "the question was empty",
    "too_short": "too short to be a question",
    "too_long": "too long",
    "box_in_question": "an answer was marked inside the question",
    "answer_in_question": "gave away its own answer",
    "asks_for_proof": "asked for a proof, which cannot be checked",
    "too_few_choices": "offered too few choices",
    "no_concepts": "did not list the concepts that it uses",
    "missing_part": "a required part was missing",
    "malformed": "not laid out as asked",
    "unreadable_json": "its tools or calls could not be read",
    "off_schema": "its calls do not fit the tools' schemas",
    "call_failed": "its call failed when it was tried",
    "wrong_count": "added the wrong number of rules",
    "ungrounded": "its answer does not come from its request or its source",
    "off_passage": "its answer is mostly not in its passage",
    "no_question": "had no question mark",
    "unchanged": "the wording was not changed",
    "has_sql": "had SQL in its wording",
    "lacks_a_value": "left out a value that its query needs",
    # What it copies.
    "copied_from_prompt": "copied from the writer's own instructions",
    "copied": "mostly copied from its passage",
    "duplicate": "repeated another question",
    "held_out": "copied a question that is set aside for testing",
    # How the solver did on it.
    "no_label": "no attempt gave an answer",
    "too_many_abstentions": "too many attempts gave no answer",
    "below_band": "too hard (attempts seldom agreed or succeeded)",
    "above_band": "too easy (attempts mostly agreed or succeeded)",
    "never_solved": "no attempt gave its expected answer",
    "always_solved": "every attempt returned its query's rows",
    "other_rows": "most attempts agreed on other rows than its query's",
    "query_failed": "the query did not run",
    "label_fails": "the query or call that stands for its answer does not run",
    "outside_band": "too easy or too hard",
    "unsure": "the model was surer of other texts",
    "tied": "two answers tied for the most attempts",
    "unconfirmed": "too few attempts chose the tools that its writer meant",
    # What a judge or a teacher made of it.
    "low_quality": "the judge rated it too low",
    "failed_entities": "the judge found its subjects unclear",
    "failed_relevance": "the judge found it unrelated to its passage",
    "failed_consistency": "the judge found its rules in conflict",
    "no_rubric": "the judge wrote no usable list of criteria for it",
    "unreadable_verdict": "the judge's ruling could not be read",
    "teacher_disagrees": "the teacher's two solutions disagreed",
    # Sound, and not needed.
    "past_quota": "usable, but there were enough like it",
    "not_drawn": "usable, but another on its passage was drawn",
    "not_best": "another on its passage was as well formed or better",
    "not_first": "usable, but another on its passage came first",
    # Entries of a store, and the tasks of agents.
    "unsolved": "the solver too seldom made that call",
    "seldom_helped": "the attempts that read it seldom succeeded",
    "store_full": "the store was full, and it had the lowest score",
    "merged": "another entry does the same",
    "split": "more exact entries replaced it",
    "broke_contract": "its effects no longer follow",
    "outscored": "another prompt scored as well or better",
    "did_worse": "the solver did worse with it",
    "rewritten": "a newer description replaced it",
    "no_effect": "the moves changed nothing that could be checked",
    "not_replayed": "a replay gave another result",
    "harmless_mistake": "the planted mistake did not make the solver fail",
    # Criteria.
    "separates": "it tells the replies apart",
    "agreed": "its rubric agreed best with the others",
    "all_tied": "all the replies scored alike on it",
    "not_judged": "no ruling on it could be read",
    "outranked": "others tell the replies apart better",
    "oldest": "newer ones took its place",
    # Programs.
    "syntax_error": "its program is not valid Python",
    "banned_name": "its program uses a forbidden module or function",
    "failed": "its program failed",
    "crashed": "its program crashed",
    "timed_out": "its program ran out of time",
    "no_result": "its program gave no usable result",
    "not_repeatable": "its program gave different results when run again",
    "no_tests": "came without usable tests",
    "no_program": "there was no program that runs",
    "no_right_program": "there was no right program to try the test on",
    # Replies.
    "no_answer": "gave no answer",
    "no_reply": "the solver gave no reply",
    "environment_failed": "the environment failed",
    "grader_timeout": "its answer took too long to check",
    "no_target_gradient": "the target questions gave nothing to aim at",
}


class AlarmWords(NamedTuple):
    title: str
    meaning: str


ALARMS: dict[AlarmName, AlarmWords] = {
    "repetition": AlarmWords(
        "The questions repeat each other",
        "The model practises few different things, and may learn only those.",
    ),
    "no_novelty": AlarmWords(
        "The questions repeat earlier rounds",
        "Further rounds bring little that is new to learn.",
    ),
    "one_label": AlarmWords(
        "Most questions have the same answer",
        "The model can earn its reward by always giving that answer.",
    ),
    "wrong_labels": AlarmWords(
        "The answers that it trains on are probably often wrong",
        "The model may be learning its own mistakes.",
    ),
    "length": AlarmWords(
        "The texts are cut off, or their length has changed sharply",
        "The model may be rambling, or giving up early.",
    ),
    "entropy": AlarmWords(
        "The replies have lost their variety",
        "A model that always says the same has little left to learn from.",
    ),
    "no_signal": AlarmWords(
        "There was nothing to learn from",
        "Training moves toward the better of several replies, and none was better than another.",
    ),
    "unreadable_judge": AlarmWords(
        "The judge's rulings often cannot be read",
        "Rewards that rest on those rulings say nothing about the work.",
    ),
    "gaming": AlarmWords(
        "The model may be fooling its judge",
        "The judge that it trained for sees a gain, and a second opinion sees little or none.",
    ),
    "weak_anchor": AlarmWords(
        "Nothing can tell whether the model is fooling its judge",
        "The second opinion does not pass an easy test, so it was not heeded.",
    ),
    "regression": AlarmWords(
        "The model got worse",
        "Training has done harm on questions that it never saw.",
    ),
}


def reason_in_words(reason: str) -> str:
    """Words a reason. One of a user's own recipe is read as the words of its name."""
    return REASONS.get(reason) or spelled_out(reason)


def alarm_in_words(name: str) -> AlarmWords:
    known = {str(key): words for key, words in ALARMS.items()}
    return known.get(name) or AlarmWords(spelled_out(name).capitalize(), "")


def spelled_out(code: str) -> str:
    return " ".join(code.replace("_", " ").split())


def counted(count: int, noun: str) -> str:
    """Gives such as `1 question` and `1,200 replies`."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"
