"""Reads a folder of images, or the rows of a file that ask about images."""

from contextlib import suppress
from pathlib import Path

from coevo_core.data.cells import Cells, Table, structured
from coevo_core.data.files import read_file
from coevo_core.errors import InputError, blaming
from coevo_core.images import store
from coevo_core.images.files import find_images
from coevo_core.images.geometry import as_json, as_scene
from coevo_core.images.marks import with_image
from coevo_core.progress import log
from coevo_core.records import IMAGES, Item

SCENES = "scenes.jsonl"
COLUMNS = ("image", "image_path", "image_file", "file_name", "file", "picture", "photo", "img")
MOST_NAMED = 5
_BY_IMAGE = {"question": COLUMNS, "optional": ["answer"]}


def folder_items(folder: Path, quiet: bool) -> list[Item]:
    """Gives each image once, with no question. Its `solution` is its geometry, if that is known."""
    (paths, others), scenes = find_images(folder), _scenes(folder / SCENES)
    items, errors = dict[str, Item](), []
    for path in paths:
        try:
            image, scene = store.add(path), scenes.get(path.resolve(), "")
        except InputError as error:
            errors.append(str(error))
            continue
        if image not in items or (scene and not items[image].solution):
            items[image] = Item(image, with_image(image), "", scene, IMAGES, document=image)
    if errors:
        more = f"; and so are {len(errors) - MOST_NAMED:,} more" * (len(errors) > MOST_NAMED)
        raise InputError(f"{'; '.join(errors[:MOST_NAMED])}{more}. Mend or move each.")
    others, copies = others - bool(scenes), len(paths) - len(items)
    if (others or copies) and not quiet:
        log.info(f"{folder}: {others:,} other files and {copies:,} exact copies are passed over")
    return [*items.values()]


def image_path(cells: Cells, file: Path) -> Path:
    """A row names its image from the folder of its own file."""
    if not (name := cells.text(*COLUMNS).strip()):
        raise InputError(f"it names no image in a column called {', '.join(COLUMNS[:4])} or such")
    return file.parent / name.replace("\\", "/")


def folders_named_in(file: Path) -> list[Path]:
    """Lists the folders of a file's images, or the images of one that holds the workspace too."""
    paths = set[Path]()
    with suppress(InputError):  # reading its questions says what is wrong with it
        for cells in _rows(file).rows:
            path = image_path(cells, file).resolve()
            paths.add(path if Path.cwd().resolve().is_relative_to(path.parent) else path.parent)
    return sorted(paths)


def _scenes(file: Path) -> dict[Path, str]:
    def read(cells: Cells) -> Item:
        if not (path := image_path(cells, file)).is_file():
            raise InputError(f"there is no file {path}")
        return Item(str(path.resolve()), "", as_json(as_scene(structured(cells.get("objects")))))

    with blaming(SCENES):
        return (
            {Path(one.id): one.answer for one in _rows(file).items(read)} if file.exists() else {}
        )


def _rows(file: Path) -> Table:
    return Table(read_file(file, _BY_IMAGE, lambda _: None), _BY_IMAGE)
