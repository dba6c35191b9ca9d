"""What a scenario is, and builders for its settings, patterns and replies.

No outcome may depend on chance or on the order of calls. So the length of each list of replies
divides every number of samples that is drawn from it, a draw takes the whole pool or corpus, and
whatever a recipe picks by chance is picked among equals.
"""

import re
from dataclasses import dataclass, field, replace

from scripted import CUT

from coevo_core.config.validation import merge
from coevo_core.records import PoolEntry

NONSENSE = "No idea at all."
UNFINISHED = f"<question>What is the{CUT}"
THINK = "<reasoning>Hm.</reasoning>"
YES, NO, UNREADABLE = "<verdict>yes</verdict>", "<verdict>no</verdict>", "Perhaps."


@dataclass(frozen=True)
class Scenario:
    """`changes` apply to the paper's preset, and `pool` and `counts` come from the last round.

    `script` and `drawn` are for a `KeyedSampler`. The pairs in `later` come before the script's
    once the challenger's update is over, where a round starts with one.
    """

    recipe: str
    changes: dict
    script: dict
    later: dict = field(default_factory=dict)
    drawn: str | None = None
    round: int = 1
    pool: tuple = ()
    counts: dict = field(default_factory=dict)
    passages: tuple = ()
    runs_code: bool = False

    @property
    def later_script(self):
        return {role: self.later.get(role, []) + own for role, own in self.script.items()}

    def changed(self, **changes):
        return replace(self, changes=merge(self.changes, changes))


def batch(prompts, samples):
    return {"batches": 1, "prompts": prompts, "samples": samples, "prompts_per_update": None}


def given(number, text, label=None, **more):
    return PoolEntry(0, f"given-{number}", text, label, **more)


def earlier(number, text, label=None, **more):
    """Returns a question that joined the pool in round 1."""
    return PoolEntry(1, f"r1-q{number:06}", text, label, joined=1, **more)


def on(*texts):
    """Returns a pattern for a prompt that holds these texts in this order."""
    return ".*".join(map(re.escape, texts))


def asking(text, answer=None):
    return f"<question>{text}</question>" + ("" if answer is None else f"\\boxed{{{answer}}}")


def boxed(*answers):
    """Returns a reply for each answer. None stands for one that abstains."""
    return [NONSENSE if answer is None else f"So \\boxed{{{answer}}}" for answer in answers]


def score(*numbers):
    return [f"<score>{number}</score>" for number in numbers]


def listed(tag, *lines):
    return f"<{tag}>\n" + "\n".join(f"- {line}" for line in lines) + f"\n</{tag}>"


def block(body, label="python"):
    return f"```{label}\n{body}\n```"


def calling(tool, body):
    """Returns a turn that pauses for the tool's result."""
    return block(body, tool) + "\n"
