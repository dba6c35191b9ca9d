"""Writes the model card's program, which replies as coevo did, with plain transformers."""

from pprint import pformat

from coevo_core.grading.thinking import opened_thinking
from coevo_core.recipe.traits import has_images
from flows.cli.export.usage import Usage

WHOLE = """\
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(".")
model = AutoModelForCausalLM.from_pretrained(".")
"""
ADAPTER = """\
import transformers
from peft import PeftModel

tokenizer = transformers.AutoTokenizer.from_pretrained(".")
base = transformers.AutoModelForCausalLM.from_pretrained(
    {source},
)
base.generation_config = transformers.GenerationConfig.from_pretrained(".")
model = PeftModel.from_pretrained(base, ".")
"""
_PROMPT = """

def ask(messages):
    chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    chat = chat.to(model.device)
"""
IN_ONE_GO = """\
    output = model.generate(**chat{stop})
    reply = tokenizer.decode(output[0, chat["input_ids"].size(1) :], skip_special_tokens=True)
"""
CUT = """\
    for stop in {cuts!r}:
        reply = reply.partition(stop)[0]
"""
FORM = """
# Each part has a fixed start, and the model writes on until one of its ends.
FORM = {form}
STOP = {cuts!r}
"""
IN_PARTS = """\
    config, tokens, reply = model.generation_config, chat["input_ids"][0].tolist(), ""
    room = config.max_new_tokens
    for start, ends in FORM:
        tokens += tokenizer.encode(start, add_special_tokens=False)
        reply += start
        if ends is None:
            continue
        options = dict(max_new_tokens=room, stop_strings=[*STOP, *ends] or None)
        so_far = chat["input_ids"].new_tensor([tokens])
        output = model.generate(so_far, attention_mask=so_far >= 0, tokenizer=tokenizer, **options)
        new = output[0, len(tokens) :].tolist()
        text = tokenizer.decode(new, skip_special_tokens=True)
        if cuts := [text.index(stop) for stop in STOP if stop in text]:
            return reply + text[: min(cuts)]
        tokens, reply, room = tokens + new, reply + text, room - len(new)
        if new[-1] in config.eos_token_id or not room:
            break
"""
_CALL = """\
    return {lead}reply


messages = {messages}
print(ask(messages))
"""
_SEEING = """
processor = AutoProcessor.from_pretrained(".")


def ask(messages, image):
    *earlier, last = messages
    parts = [{{"type": "image", "image": load_image(image)}}]
    parts.append({{"type": "text", "text": last["content"]}})
    chat = processor.apply_chat_template(
        [*earlier, {{**last, "content": parts}}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    ).to(model.device)
    output = model.generate(**chat)
    return tokenizer.decode(output[0, chat["input_ids"].size(1) :], skip_special_tokens=True)


messages = {messages}
print(ask(messages, "image.png"))
"""
_FOR_IMAGES = (
    "from transformers import AutoProcessor\nfrom transformers.image_utils import load_image\n"
)


def snippet(usage: Usage, is_adapter: bool) -> str:
    """Every text of the user's goes in as a Python literal."""
    loading = ADAPTER.format(source=_source(usage)) if is_adapter else WHOLE
    messages = _literal(usage.messages(usage.example), "messages = ")
    if usage.sees:
        loading = loading.replace("AutoModelForCausalLM", "AutoModelForImageTextToText")
    if has_images(usage.solver.recipe):
        return _FOR_IMAGES + loading + _SEEING.format(messages=messages)
    parts = [loading]
    if usage.is_in_parts:
        form = _literal([(blank.lead, blank.ends) for blank in usage.prompt.form], "FORM = ")
        parts += [FORM.format(form=form, cuts=usage.cuts), _PROMPT, IN_PARTS]
    else:
        stop = ", stop_strings=model.generation_config.stop, tokenizer=tokenizer"
        parts += [_PROMPT, IN_ONE_GO.format(stop=stop * bool(usage.stop))]
        parts += [CUT.format(cuts=usage.cuts)] * bool(usage.cuts)
    lead = reply_start(usage)
    return "".join(parts) + _CALL.format(lead=f"{lead!r} + " * bool(lead), messages=messages)


def reply_start(usage: Usage) -> str:
    """Gives the start of a reply that is at the end of the prompt, and so is never generated."""
    if usage.prompt.form[0].lead and not usage.prompt.toolbox:
        return usage.lead
    return opened_thinking(usage.prompter.render(usage.prompt))


def _source(usage: Usage) -> str:
    base = usage.solver.subject.base.anywhere()
    revision = f", revision={base.hub_revision!r}" * bool(base.hub_revision)
    source = f"{base.name!r}{revision}, dtype={base.precision!r}"
    if not base.quantization:
        return source
    from coevo_core.models.quantization import quantization_config

    own = quantization_config(base.quantization, base.precision).to_diff_dict()
    options = ", ".join(f"{key}={value!r}" for key, value in own.items() if key[0] != "_")
    return f"{source},\n    quantization_config=transformers.BitsAndBytesConfig({options})"


def _literal(value: object, before: str) -> str:
    text = pformat(value, width=100 - len(before), sort_dicts=False)
    return text.replace("\n", "\n" + " " * len(before))
