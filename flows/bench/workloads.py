"""Defines the workloads, whose inputs both sides build from the same settings."""

import json
import random
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple, cast

from coevo_core.config.validation import Values
from coevo_core.data.word_problems import word_problems
from coevo_core.images import store
from coevo_core.images.drawing import draw, random_scene
from coevo_core.images.marks import with_image
from coevo_core.models.source import BaseModel
from coevo_core.prompting import Prompt, Prompter
from coevo_core.recipes.catalog import configure
from coevo_core.recipes.questions.r_zero import RZero

SAMPLES, SHORT_REPLY = 8, 64
LLAMA_SERVER = "llama-server"


class Workload(NamedTuple):
    """`kind` names a function in both `ours` and `peers`. The peer tunes up from `least_batch`.

    A quick look gives it the `usual_batch`, and tunes nothing.
    """

    kind: str
    peer: str
    questions: int
    values: Values
    least_batch: int = 0
    usual_batch: int = 0

    def shrunk(self, factor: int) -> Values:
        """Returns its settings with shorter replies, since fewer of them take as many steps."""
        if not (longest := self.values.get("solver", {}).get("max_tokens")):
            return self.values
        return self.values | {"solver": {"max_tokens": max(longest // factor, SHORT_REPLY)}}


def _sampling(style: str, max_tokens: int = SHORT_REPLY) -> Values:
    # With no KL term, as in TRL's defaults.
    step = {"samples": SAMPLES, "prompts_per_update": None, "temperature": 1.0, "kl": 0.0}
    return {
        "prompts": {"style": style},
        "solver": {"max_tokens": max_tokens},
        "vote": {"samples": SAMPLES, "temperature": 1.0},
        "train_solver": step,
    }


EVERYWHERE: Values = {
    "rounds": 1,
    "compute": {"sample_batch": 256, "gradient_checkpointing": False},
}
WORKLOADS = {
    "vote": Workload("vote", "transformers generate", 32, _sampling("examples"), 16, 256),
    "ragged": Workload("ragged", "transformers generate", 128, _sampling("paper", 512), 8, 32),
    "turns": Workload("turns", "generate for each turn", 32, _sampling("examples", 512), 8, 32),
    "grpo_step": Workload("step", "GRPOTrainer", 8, _sampling("examples"), 4, 4),
    "grpo_step_long": Workload("step", "GRPOTrainer", 8, _sampling("paper", 256), 4, 4),
    "round": Workload("round", "a script of generate and GRPOTrainer", 0, {}),
    "repetition": Workload("repetition", "pairwise NLTK BLEU", 2048, {}),
    "sandbox": Workload("sandbox", "a fresh interpreter for each, with no isolation", 1024, {}),
}


@dataclass(frozen=True)
class Trial:
    """A trial is one timed run of one side, which goes to a process of its own as JSON."""

    side: str
    kind: str
    values: Values
    base: BaseModel
    device: str
    questions: int
    seed: int = 0
    sample_batch: int = 0  # these three are the peer's
    train_batch: int = 0
    gguf: str = ""

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Trial":
        fields = json.loads(text)
        return cls(**fields | {"base": BaseModel(**fields["base"])})

    @cached_property
    def recipe(self) -> RZero:
        return cast(RZero, configure(self.values))

    @cached_property
    def prompter(self) -> Prompter:
        return Prompter(self.base.name, self.base.hub_revision, self.recipe.settings.prompts)

    @property
    def shows_images(self) -> bool:
        return self.kind == "step" and bool(self.prompter.image_tokens)

    @property
    def prompts(self) -> list[Prompt]:
        if self.shows_images:
            scenes = (random_scene(random.Random(number)) for number in range(self.questions))
            images = (store.add(store.encoded(draw(scene), "png")) for scene in scenes)
            return [Prompt("", with_image(image, "Describe this image.")) for image in images]
        items = word_problems("validation")[: self.questions]
        return [self.recipe.solver_prompt(item.question) for item in items]

    @property
    def replies(self) -> int:
        """Counts those that one question has at once."""
        return 1 if self.kind in ("ragged", "turns") else SAMPLES

    @property
    def trains(self) -> bool:
        return self.kind in ("step", "round")

    @property
    def steps(self) -> int:
        """Only the last is timed. On a GPU, the first compiles kernels."""
        return 2 if self.device == "cuda" else 1

    def written_questions(self) -> list[str]:
        """They are all distinct, with many near-copies, as in a challenger's batch."""
        rng, texts = random.Random(self.seed), dict[str, None]()
        problems = word_problems("validation")
        while len(texts) < self.questions:
            words = rng.choice(problems).question.split()
            texts[" ".join(word for word in words if rng.random() > 0.1)] = None
        return list(texts)

    def programs(self) -> list[str]:
        """They are ours and not a model's, so the peer may run them in the open."""
        numbers = range(self.seed, self.seed + self.questions)
        return [f"import math\nprint(sum(math.gcd({n}, k) for k in range(100)))" for n in numbers]


@dataclass(frozen=True)
class Outcome:
    """`tokens` were sampled. `answer` is a digest of a result that both sides must share."""

    seconds: float
    tokens: int | None = None
    share_of_peak: float | None = None
    answer: str | None = None


def varied_reward(text: str) -> float:
    """It differs within almost every group, so that coevo has no group to skip."""
    return sum(map(str.isalpha, text)) / (len(text) + 1)
