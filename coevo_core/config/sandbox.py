"""The settings of the sandbox for model-written code."""

from typing import Literal

from coevo_core.config.fields import Section, setting


class SandboxSettings(Section):
    isolation: Literal["bubblewrap", "sqlite", "none"] = setting(
        "bubblewrap", "sqlite runs only its queries; none lets any code do all that you can"
    )
    seconds: float = setting(
        10.0, "that a program and its tests may compute or sleep", gt=0, le=3600
    )
    megabytes: int = setting(1024, "for all of a program's processes together", ge=128, le=1 << 20)
