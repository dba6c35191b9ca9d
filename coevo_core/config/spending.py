"""The settings of what a workspace may spend on servers."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from coevo_core.config.fields import Section, Text, setting

CHAT_TOKENS = 1_000_000  # the cap on chat servers while the user has set none

Money = Annotated[float, Field(ge=0)]


class Spending(Section):
    max_tokens: Annotated[int, Field(ge=0)] | None = setting(
        None, f"read and written, in all; with no cap set, chat servers get {CHAT_TOKENS:,}"
    )
    max_cost: Money | None = setting(None, "in all, in the currency of the prices")
    input_price: Money | None = setting(None, "of a million tokens that a server reads")
    output_price: Money | None = setting(None, "of a million tokens that it writes")
    requests: int = setting(8, "that a chat server gets at once", ge=1, le=512)
    ledger: Text = setting(".coevo/spending.sqlite", "the file with the counts and the replies")

    @property
    def has_cap(self) -> bool:
        return self.max_tokens is not None or self.max_cost is not None

    def cost(self, read: int, written: int) -> float:
        return (read * (self.input_price or 0) + written * (self.output_price or 0)) / 1e6

    @model_validator(mode="after")
    def _cost_has_prices(self) -> Self:
        missing = [self.input_price, self.output_price].count(None)
        if missing == 1 or (missing and self.max_cost is not None):
            raise ValueError("a cost needs both input_price and output_price")
        return self
