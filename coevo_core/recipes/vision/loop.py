"""What the recipes share that write questions on the images of their pool."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from coevo_core.config.evaluation import Evaluation
from coevo_core.config.fields import Text, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.validation import Values, merge
from coevo_core.images.marks import image_in, with_image
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.presets import Presets
from coevo_core.recipe.run import Run, Written
from coevo_core.records import IMAGES, PoolEntry
from coevo_core.task.images import Images

ASK = "Ask one question about this image that a word or a number can answer."
_SETS: Values = {"datasets": [], "validation": []}
_SMALL: Values = {
    "model": {"name": Images.model},
    "prompts": {"style": "paper"},
    "solver": {"max_tokens": 12},
    "eval": _SETS,
}
# The papers train Qwen2.5-VL-7B, which coevo cannot show an image to.
_LARGE: Values = {
    "model": {"name": "HuggingFaceTB/SmolVLM-Instruct"},
    "tuning": {"method": "lora"},
    "compute": {"processes": 1},
    "eval": _SETS,
}
ASKING: Values = {"challenger": {"max_tokens": 24}}


class ImageSettings(Settings):
    task: Text | None = setting(IMAGES, "it runs on no other", shown=True)
    given: Given = setting(Given(), "Your folder of images.")
    solver: Role = setting(Role(max_tokens=64), "The role that answers.")
    eval: Evaluation = setting(Evaluation(**_SETS), "Questions on other images, for every round.")


S = TypeVar("S", bound=ImageSettings)


def presets(paper: Values, **small: Values) -> Presets:
    sized = {name: merge(_SMALL, own) for name, own in small.items()}
    return sized | {"paper": merge(_LARGE, paper)}


def pool_image(entry: PoolEntry) -> str:
    return image_in(entry.text) or ""


class OnImages(Recipe[S]):
    task: Images
    needs: Sequence[str] = ("images", "pool")
    question_tokens = 128

    def challenger_prompt(self, question: str = "") -> Prompt:
        """`question` names the image, and may go on with what to ask about."""
        return Prompt("", f"{question}\n{ASK}".strip(), form=(Blank(ends=("?",)),))

    async def ask_on(
        self, run: Run, entry: PoolEntry, prompt: Prompt | None = None, **columns: Any
    ) -> Written:
        image = pool_image(entry)
        prompt = prompt or self.challenger_prompt(with_image(image))
        parse = partial(self.task.question_on, image)
        return await run.ask("challenger", prompt, entry, parse=parse, **columns)
