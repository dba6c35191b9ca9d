"""What a role wrote, as text and as the tokens that can be trained on."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Reply:
    """`sampled` is False at the tokens that the harness wrote, which are never trained on.

    `odds` are the likeliest first words of a weighed blank, each with its probability. Replies
    with the same `call` were sampled with the same weights and decoding.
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
