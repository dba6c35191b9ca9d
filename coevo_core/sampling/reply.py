"""What a role wrote, as text and as the tokens that can be trained on."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Reply:
    """`sampled` is False at the tokens that the harness wrote, which are never trained on.

    `odds` are the likeliest first words of a weighed blank, each with its probability. Replies
    with the same `call` were sampled with the same weights and decoding. An answer that took
    several replies has the `earlier` ones.
    """

    prompt: tuple[int, ...]
    tokens: tuple[int, ...] = ()
    sampled: tuple[bool, ...] = ()
    logprobs: tuple[float, ...] = ()
    text: str = ""
    ended: bool = False
    truncated: bool = False
    odds: tuple[tuple[str, float], ...] = ()
    tool_calls: int = 0
    role: str = field(default="solver", compare=False)
    call: int = field(default=0, compare=False)
    earlier: tuple["Reply", ...] = field(default=(), compare=False, repr=False)

    @property
    def cost(self) -> int:
        """Counts the tokens that were sampled for it and on the way to it."""
        return sum(self.sampled) + sum(one.cost for one in self.earlier)

    def after(self, *earlier: "Reply") -> "Reply":
        return replace(self, earlier=(*self.earlier, *earlier))

    def led_by(self, lead: tuple[int, ...], text: str) -> "Reply":
        """Returns the reply with what the harness writes next."""
        return replace(
            self,
            tokens=self.tokens + lead,
            sampled=self.sampled + (False,) * len(lead),
            logprobs=self.logprobs + (0.0,) * len(lead),
            text=self.text + text,
        )

    def cut_off(self) -> "Reply":
        return replace(self, ended=True, truncated=True)
