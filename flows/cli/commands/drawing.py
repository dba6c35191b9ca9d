"""`coevo scenes` draws scenes and charts with known geometry, and questions to test on."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from coevo_core.data.image_items import SCENES
from coevo_core.errors import InputError
from coevo_core.extras import require_extra
from coevo_core.images.drawing import draw, random_scene
from coevo_core.images.files import MOST_IMAGES
from coevo_core.images.geometry import Scene, draw_question, questions_on
from coevo_core.progress import log
from flows.workspace import scaffold

QUESTIONS = 3  # on each image of a test


def scenes(folder: Path, images: int, tested: int, seed: int) -> None:
    require_extra("images", "coevo scenes")
    scaffold.check_unused(folder, "scenes")
    if max(images, tested) > MOST_IMAGES:
        raise InputError(f"a folder may hold {MOST_IMAGES:,} images at most")
    for name, count in {"train": images, "validation": -(-tested // 2), "test": tested}.items():
        (folder / name).mkdir(parents=True)
        rng, rows = random.Random(f"{name} {seed}"), list[object]()
        for file in (f"{number:06}.png" for number in range(count)):
            draw(scene := random_scene(rng)).save(folder / name / file)
            if name == "train":
                rows.append({"image": file, "objects": [one.model_dump() for one in scene]})
            else:
                rows += _questions(f"{name}/{file}", scene, rng)
        table = folder / (f"{name}/{SCENES}" if name == "train" else f"{name}.jsonl")
        table.write_text("".join(f"{json.dumps(row)}\n" for row in rows), "utf-8")
    log.info("questions on other images are in validation.jsonl and test.jsonl, beside this folder")
    print(folder / "train")


def _questions(image: str, scene: Scene, rng: random.Random) -> Iterator[dict[str, str]]:
    oracle = questions_on(scene)
    categories = sorted({one.category for one in oracle})
    for category in rng.sample(categories, min(QUESTIONS, len(categories))):
        _, question, answer = draw_question(oracle, category, rng)
        yield {"image": image, "question": question, "answer": answer}
