"""Writes an exported solver's README: where it came from, what it scored and how to ask it."""

import json
import textwrap
from pathlib import Path
from pprint import pformat

from coevo_core.data.catalog import WRITTEN
from coevo_core.evaluation.prompts import prompt_as_read
from coevo_core.evaluation.verdicts import in_points, percent
from coevo_core.prompting import Prompter
from coevo_core.records import HeldOut
from coevo_core.tools import PAUSE
from flows.process.console import markdown_table
from flows.results.rounds import Results
from flows.results.verdict import ONE_SEED
from flows.run.subject import Subject
from tasks.files import HELD_OUT

WITH_TOOLS = """
The example ends at a call of a tool. Run that, append its result in a fenced block labelled
`output`, and generate on. It was scored with up to {turns} calls, and read {tokens} tokens
of each result."""
SCORES = "{}\n\nChanges are in points, against the base model. " + ONE_SEED
UNSCORED = "It has not been scored under these settings."
CARD = """\
---
{header}
---

# {title}

{origin} The weights are merged and in float32; loading them in less precision rounds part of the
training away. The base model's licence applies. `params.yaml` holds the run's settings.

## Scores

{scores}

## Use

It was scored with messages like these.{tools}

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
            "Score": percent(row.score),
            "Change (95% interval)": in_points(row),
            "Verdict": row.verdict or "base model",
        }
        for row in results.scores
        if row.headline and row.round == solver.round
    ]
    recipe = results.pipeline.recipe
    kind = results.read(HELD_OUT, 0)[0].kind if results.last >= 0 else recipe.task.kind
    prompt = prompt_as_read(recipe, _example(kind))
    messages = [{"role": role, "content": text} for role, text in prompt.turns()]
    box = prompt.toolbox
    stops = [*settings.solver.stop, *prompter.stop, *[PAUSE] * bool(box)]
    return CARD.format(
        header="\n".join(f"{key}: {json.dumps(value)}" for key, value in header.items()),
        title=f"{name.rpartition('/')[2]}, round {solver.round}",
        origin=textwrap.fill(f"{origin} Its coevo hash is `{solver.weights.hash}`.", 100),
        scores=SCORES.format(markdown_table(scores)) if scores else UNSCORED,
        tools=WITH_TOOLS.format(turns=box.turns, tokens=box.result_tokens) if box else "",
        messages=pformat(messages, width=88, sort_dicts=False).replace("\n", "\n" + " " * 11),
        stops=f", stop_strings={stops!r}, tokenizer=tokenizer" if stops else "",
    )


def _example(kind: str) -> HeldOut:
    """Picks a built-in question, because the user's test questions may be private."""
    item = next(items[0] for make in WRITTEN.values() if (items := make())[0].kind == kind)
    return HeldOut(0, "", "", item.id, item.question, item.answer, kind, item.passage)
