"""Checks constraints on a reply with IFEval's checkers, as lm-eval ships them."""

import os
import random
import re
from functools import cache
from typing import Any, NamedTuple
from unittest.mock import patch

from coevo_core.errors import InputError, suggest
from coevo_core.extras import require_extra

_COUNT, _WORD = r"([1-9]\d{0,3})", r"""["']?(\w{1,40})["']?"""
# A whole line, the checker for it, and the argument that takes what the line names.
_WORDINGS: tuple[tuple[str, str, str | None, dict[str, str]], ...] = (
    (r"(?:use no|do not use(?: any)?) commas", "punctuation:no_comma", None, {}),
    (
        rf"use (?:fewer|less) than {_COUNT} words",
        "length_constraints:number_words",
        "num_words",
        {"relation": "less than"},
    ),
    (
        rf"use at least {_COUNT} words",
        "length_constraints:number_words",
        "num_words",
        {"relation": "at least"},
    ),
    (rf"(?:include|use) the word {_WORD}", "keywords:existence", "keywords", {}),
    (
        rf"do not (?:include|use) the word {_WORD}",
        "keywords:forbidden_words",
        "forbidden_words",
        {},
    ),
    (r"write in lower ?case", "change_case:english_lowercase", None, {}),
    (r"write in (?:capitals|capital letters|upper ?case)", "change_case:english_capital", None, {}),
    (
        rf"(?:give|use) exactly {_COUNT} bullet points",
        "detectable_format:number_bullet_lists",
        "num_bullets",
        {},
    ),
    (r'end with "([^"]{1,80})"', "startend:end_checker", "end_phrase", {}),
    (r"wrap (?:it|the reply|your reply) in double quotes", "startend:quotation", None, {}),
)


class Rule(NamedTuple):
    checker: str
    arguments: dict[str, Any]


def rule_in(constraint: str) -> Rule | None:
    """Returns the rule that a constraint states, or None if only a judge can check it."""
    for wording, checker, argument, fixed in _WORDINGS:
        if found := re.fullmatch(wording, constraint.strip().rstrip("."), re.IGNORECASE):
            if argument is None:
                return Rule(checker, {})
            named: Any = int(found[1]) if argument.startswith("num_") else found[1]
            is_list = checker.startswith("keywords")
            return Rule(checker, {argument: [named] if is_list else named, **fixed})
    return None


def follows(reply: str, rule: Rule, loosely: bool = False) -> bool:
    """Says whether a reply meets the rule.

    IFEval's loose reading also tries the reply without asterisks, and first and last lines.
    """
    ifeval = _ifeval()
    test = (
        ifeval.test_instruction_following_loose
        if loosely
        else ifeval.test_instruction_following_strict
    )
    # A checker draws any argument that it dislikes, such as "#" for a letter.
    state = random.getstate()
    random.seed(0)
    try:
        case = ifeval.InputExample(0, [rule.checker], "", [rule.arguments])
        return test(case, reply).follow_all_instructions
    except RecursionError:  # from JSON nested past all use
        return False
    finally:
        random.setstate(state)


def check_rule(rule: Rule) -> Rule:
    known = _ifeval().instructions_registry.INSTRUCTION_DICT
    if rule.checker not in known:
        raise InputError(f"unknown instruction '{rule.checker}'. {suggest(rule.checker, known)}")
    needed = known[rule.checker](rule.checker).get_instruction_args_keys()
    if missing := sorted(set(needed) - set(rule.arguments)):  # it would draw them at random
        raise InputError(f"'{rule.checker}' needs {', '.join(missing)} in its 'kwargs'")
    try:
        follows("A trial.", rule)
    except LookupError:
        raise InputError(
            f"'{rule.checker}' needs NLTK's sentence splitter: python -m nltk.downloader punkt_tab"
        ) from None
    except (TypeError, ValueError, AttributeError, re.error) as error:
        raise InputError(f"'{rule.checker}' does not take {rule.arguments}: {error}") from None
    return rule


@cache
def _ifeval() -> Any:
    require_extra("instructions", "checking instructions")
    from langdetect import DetectorFactory

    DetectorFactory.seed = 0
    # In its first process, lm-eval downloads data as it is imported.
    with patch.dict(os.environ, LOCAL_RANK="1"):
        from lm_eval.tasks.ifeval import utils
    return utils
