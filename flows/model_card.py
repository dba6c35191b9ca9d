"""The README of an exported solver: where it came from, what it scored and how to ask it."""

import json
import textwrap
from pathlib import Path
from pprint import pformat

from coevo_core.evaluation.verdicts import in_points
from coevo_core.play.recipe import PROMPTS
from coevo_core.prompting import Prompter
from coevo_core.records import ANSWER, TEXT
from flows import summary
from flows.console import table
from flows.results import Results
from flows.subject import Subject

EXAMPLES = {
    ANSWER: "A shop has 7 shelves with 12 jars on each. How many jars are there?",
    TEXT: "Which river runs through Paris?",
}
CARD = """\
---
{header}
---

# {title}

{origin} The weights are merged and in float32; loading them in less precision rounds part of the
training away. The base model's licence applies. `params.yaml` holds the run's settings.

## Scores

{scores}

Changes are in points, against the base model. {one_seed}

## Use

It was trained and scored with these messages.

```python
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(".")
model = AutoModelForCausalLM.from_pretrained(".")
messages = {messages}
prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
output = model.generate(**prompt{stops})
print(tokenizer.decode(output[0, prompt["input_ids"].size(1) :], skip_special_tokens=True))
```
"""


def model_card(results: Results, solver: Subject, prompter: Prompter) -> str:
    settings, base, is_local = results.settings, solver.base, Path(solver.base.name).is_dir()
    name = Path(base.name).resolve().name if is_local else base.name
    header = {"library_name": "transformers", "pipeline_tag": "text-generation", "tags": ["coevo"]}
    header |= {} if is_local else {"base_model": name}
    control = "" if settings.control == "none" else f", under the control `{settings.control}`"
    training = (
        f"after round {solver.round} of `{settings.recipe}` with seed {settings.seed}{control}"
        if solver.round
        else "as it was before any training"
    )
    origin = f"This is `{name}` (revision `{base.revision}`) {training}."
    scores = [
        {
            "Data set": f"{row.dataset} ({row.items:,} {row.split} questions)",
            "Metric": f"{'model-judged' if row.model_judged else row.grading} {row.metric}",
            "Score": f"{row.score:.1%}",
            "Change (95% interval)": in_points(row),
            "Verdict": row.verdict or "base model",
        }
        for row in results.scores
        if row.headline and row.round == solver.round
    ]
    kind = TEXT if results.pipeline.recipe.answers_in == TEXT else ANSWER
    turns = PROMPTS[kind](settings.prompts.style, EXAMPLES[kind]).turns()
    messages = [{"role": role, "content": text} for role, text in turns]
    stops = [*settings.solver.stop, *prompter.stop]
    return CARD.format(
        header="\n".join(f"{key}: {json.dumps(value)}" for key, value in header.items()),
        title=f"{name.rpartition('/')[2]}, round {solver.round}",
        origin=textwrap.fill(f"{origin} Its coevo hash is `{solver.weights.hash}`.", 100),
        scores=table(scores, list(scores[0]), "github"),
        one_seed=summary.ONE_SEED,
        messages=pformat(messages, width=88, sort_dicts=False).replace("\n", "\n" + " " * 11),
        stops=f", stop_strings={stops!r}, tokenizer=tokenizer" if stops else "",
    )
