"""The settings of the sandbox for model-written code."""

from typing import Literal

from coevo_core.config.fields import Section, setting


class SandboxSettings(Section):
    isolation: Literal["bubblewrap", "none"] = setting(
        "bubblewrap", "none lets model-written code do all that you can"
    )
    seconds: float = setting(10.0, "for a program and its tests", gt=0, le=3600)
    megabytes: int = setting(1024, "for each of a program's processes", ge=256, le=1 << 20)
