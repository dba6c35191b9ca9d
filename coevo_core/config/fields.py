"""The parts that settings are declared with."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

MAX_COUNT = 10_000_000

Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]
GroupSize = Annotated[int, Field(ge=2, le=1024)]
Share = Annotated[float, Field(ge=0, le=1)]
Temperature = Annotated[float, Field(ge=0.01, le=10)]
TopP = Annotated[float, Field(gt=0, le=1)]
Text = Annotated[str, Field(min_length=1)]


def setting(default: Any, description: str, *, shown: bool = False, **bounds: Any) -> Any:
    """Declares a key. `coevo init` writes a shown one even when it has its default value."""
    return Field(default, description=description, json_schema_extra={"shown": shown}, **bounds)


class Section(BaseModel):
    # A command uses one recipe's sections, so no other's validator is built.
    model_config = ConfigDict(
        strict=True, extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True
    )
