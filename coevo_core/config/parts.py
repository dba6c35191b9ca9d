"""The settings of the parts that several recipes use."""

from typing import Literal

from coevo_core.config.evaluation import Columns
from coevo_core.config.fields import Count, Section, Share, Text, setting


class Rows(Section):
    source: Text | None = setting(None, "a built-in name, a file or a hub name")
    limit: Count | None = setting(None, "questions to take; null is all")
    columns: Columns = setting(Columns(), "Where your file has names of its own.")


class OptionalGiven(Rows):
    held_back: int = setting(0, "rows kept from training, for `coevo sheet`", ge=0, le=10_000)


class Given(OptionalGiven):
    source: Text = setting("starter_problems", "a built-in name, a file or a hub name")


class Labelled(Rows):
    share: float = setting(0.25, "how many join a batch, for each of its own prompts", gt=0, le=4)


class Embeddings(Section):
    model: Text = setting("sentence-transformers/all-MiniLM-L6-v2", "a hub name or a folder")


class ToolUse(Section):
    turns: int = setting(4, "most calls", shown=True, ge=1, le=64)
    result_tokens: Count = setting(512, "that the model reads of each result")


class Merging(Section):
    method: Literal["mean", "ties", "dare_ties", "dare_linear"] = setting(
        "mean", "mean, or PEFT's ties, dare_ties or dare_linear", shown=True
    )
    density: float = setting(0.5, "share of each change that PEFT's methods keep", gt=0, le=1)
    noise: Share = setting(0.0, "relative deviation of each singular value of an adapter")
