"""A tiny model of SmolVLM's kind, and folders of images for it."""

import json
import random
from pathlib import Path

import torch
from PIL import Image
from tiny import END_OF_TEXT, END_OF_TURN, teach, train_tokenizer
from transformers import Idefics3Config, Idefics3ForConditionalGeneration, Idefics3ImageProcessorPil

from coevo_core.config.schema import Prompts
from coevo_core.images import store
from coevo_core.images.geometry import Thing, questions_on
from coevo_core.images.marks import with_image
from coevo_core.models.sight import image_processor, with_sight
from coevo_core.prompting import Prompt, Prompter
from coevo_core.recipes.vision.loop import ASK
from coevo_core.recipes.vision.spatial_evo import TOPICS
from coevo_core.task.images import BRIEFLY

TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{% if m.content is string %}{{ m.content }}"
    "{% else %}{% for p in m.content %}{{ p.text if p.type == 'text' else '<image>' }}{% endfor %}"
    "{% endif %}<|turn_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
SPECIAL = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}
QUESTION = "What colour is the square?"
ANSWERS = [f" {word}." for word in ("Red", "Green", "Blue", "Square", "1")]


def save_random_seer(folder, spread=0.1):
    """An image takes four tokens."""
    asked = [one.question for colour in COLOURS for one in questions_on([square(colour)])]
    texts = [*asked, *TOPICS.values(), "Topic: user assistant Yes No"] * 5
    tokenizer = train_tokenizer(
        texts, 400, eos_token=END_OF_TURN, pad_token=END_OF_TEXT, chat_template=TEMPLATE
    )
    tokenizer.add_special_tokens({"additional_special_tokens": SPECIAL})
    tokenizer.add_tokens([ASK, BRIEFLY, *ANSWERS])
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_attention_heads": 4,
        "initializer_range": spread,
    }
    ids = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    text = {"model_type": "llama", "num_hidden_layers": 2, "num_key_value_heads": 2, **sizes, **ids}
    config = Idefics3Config(
        vision_config={**sizes, "num_hidden_layers": 1, "image_size": 32, "patch_size": 8},
        text_config={**text, "vocab_size": len(tokenizer), "max_position_embeddings": 1024},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        scale_factor=2,
        pad_token_id=tokenizer.pad_token_id,
        tie_word_embeddings=False,
    )
    torch.manual_seed(0)
    (model := Idefics3ForConditionalGeneration(config)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    Idefics3ImageProcessorPil(max_image_size={"longest_edge": 32}).save_pretrained(folder)
    return model


def save_seeing_model(folder):
    """It knows each role's layout and often slips, and it guesses at colours without looking."""
    model = with_sight(save_random_seer(folder), image_processor(str(folder), None))
    rng = random.Random(0)
    images = [store.add(paint(folder / f"{n}.png", rng.choice([*COLOURS]), rng)) for n in range(30)]

    def lessons():
        image, topic = (
            rng.choice(images),
            rng.choice(["", "", *(f"Topic: {one}." for one in TOPICS.values())]),
        )
        asked = rng.choice(
            [QUESTION, "What shape is the red object?", "How many squares are there?"]
        )
        yield (
            Prompt("", f"{with_image(image, topic)}\n{ASK}"),
            [" " + rng.choice([asked, asked, "Square?"])],
        )
        guess = rng.choice([ANSWERS[0], *ANSWERS])
        yield Prompt("", f"{with_image(image, asked)}\n{BRIEFLY}"), [guess + END_OF_TURN]
        word = rng.choice([" square\n", " colour\n", " many\n", " there\n"])
        yield (
            Prompt("", f"Write a short search query for an image of {rng.choice(['a', 'b'])}."),
            [word],
        )

    teach(model, Prompter(str(folder), None, Prompts()), lessons, 300, folder)


def square(colour):
    return Thing(kind="square", colour=colour, x=8, y=8, size=16)


def paint(path, colour, rng):
    """No two have the same shade."""
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (16, 16), tuple(one + rng.randint(-30, 30) for one in COLOURS[colour])).save(
        path
    )
    return path


def write_squares(images=24, tested=6):
    """Writes a folder with its geometry, rows with answers on the same images, and a test."""
    rng = random.Random(1)
    for folder, count in (("pictures", images), ("tested", tested)):
        shown = {f"{n}.png": [*COLOURS][n % 3] for n in range(count)}
        for name, colour in shown.items():
            paint(Path(folder, name), colour, rng)
        rows = (f"{folder}/{name},{QUESTION},{colour}" for name, colour in shown.items())
        Path(f"{folder}.csv").write_text("\n".join(["image,question,answer", *rows]))
        rows = ({"image": name, "objects": [square(c).model_dump()]} for name, c in shown.items())
        Path(folder, "scenes.jsonl").write_text("\n".join(map(json.dumps, rows)))
