"""Where a role's weights come from. Its limits are in the settings' section of the same name."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class _Role:
    """`turns` is the most replies that one of its conversations holds, which sizes its memory.

    One that is `like` another role takes that one's sections of the settings, and its prompt.
    """

    turns: int = field(default=1, kw_only=True)
    like: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Trained(_Role):
    """It has weights of its own, which one phase of each round writes."""


@dataclass(frozen=True)
class Shared(_Role):
    """It plays with the weights `of` another role, and its rewards train those."""

    of: str = "solver"


@dataclass(frozen=True)
class Frozen(_Role):
    """It never trains. It is the model or server that its section names, or else the base model."""


@dataclass(frozen=True)
class Encoder(Trained):
    """It starts as `embeddings.model`, and every dense search uses its newest weights."""


Source = Trained | Shared | Frozen


def numbered(role: str, count: int) -> list[str]:
    """Names a role and those that are like it, as in `solver`, `solver_2` and `solver_3`."""
    return [role, *(f"{role}_{number}" for number in range(2, count + 1))]
