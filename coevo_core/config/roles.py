"""The settings of a role: one that trains, a judge, or a frozen model."""

from typing import Literal

from coevo_core.config.fields import Count, Section, Temperature, Text, setting

Api = Literal["auto", "chat", "completions"]


class Role(Section):
    max_tokens: Count = setting(4096, "longest reply", shown=True)
    stop: list[Text] = setting([], "strings that end a reply, beside the model's end tokens")
    instruction: Text | None = setting(None, "your own text, at the start of its system prompt")


class Judge(Role):
    samples: Count = setting(5, "verdicts behind a rating", shown=True)


class Teacher(Judge):
    model: Text | None = setting(None, "a hub name or a folder; null is the base model", shown=True)
    server: Text | None = setting(None, "an OpenAI-compatible server of that model")
    api: Api = setting("auto", "the server's: chat or completions; auto asks it once")
    temperature: Temperature = setting(0.6, "of its replies")


class FrozenJudge(Teacher):
    frozen_at: Literal["start", "previous"] = setting(
        "start", "start, or previous for the last round's solver; if no model or server is named"
    )
