"""Reads the documented functions of a Python package from its source, and runs none of it."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from coevo_core.data.files import read_bytes
from coevo_core.errors import InputError, blaming
from coevo_core.grading.python_text import parsed
from coevo_core.text import decode

MOST_FILES, LONGEST_DOCSTRING = 2000, 1500
_NOT_THE_LIBRARY = {"tests", "test", "conftest", "setup", "__main__"}


class Parameter(NamedTuple):
    name: str
    is_required: bool = True
    by_name: bool = False


class Function(NamedTuple):
    """`name` is the whole of what a caller writes, as in `shapes.flat.area`."""

    name: str
    signature: str
    parameters: tuple[Parameter, ...]
    docstring: str

    @property
    def summary(self) -> str:
        return " ".join(self.docstring.partition("\n\n")[0].split())

    def __str__(self) -> str:
        return f"{self.name}{self.signature}\n{self.docstring}"


def source_files(package: Path) -> list[Path]:
    """Lists the modules in a package's folder, or the one module."""
    is_package = (package / "__init__.py").is_file() or (
        package.suffix == ".py" and package.is_file()
    )
    if not (is_package and package.stem.isidentifier()):
        raise InputError(f"{package} is neither a Python module nor a folder with an __init__.py")
    files = sorted(package.rglob("*.py")) if package.is_dir() else [package]
    if len(files) > MOST_FILES:
        raise InputError(f"{package} has more than the limit of {MOST_FILES:,} modules")
    return files


def read_functions(package: Path) -> list[Function]:
    """A function that an `__init__.py` imports gets that shorter name."""
    modules = dict(_modules(package))
    names = {
        (module, node.name): f"{module}.{node.name}"
        for module, (tree, _) in modules.items()
        for node in tree.body
        if isinstance(node, ast.FunctionDef)
    }
    for module in sorted(modules, key=len, reverse=True):
        for origin, name, alias in _imports(module, *modules[module]):
            for key, known in names.items():
                if name in ("*", own := known.removeprefix(f"{origin}.")) and "." not in own:
                    names[key] = f"{module}.{alias or own}"
    found = {
        name: _function(name, node, docstring)
        for module, (tree, _) in modules.items()
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and (docstring := ast.get_docstring(node))
        if "._" not in (name := names[module, node.name])
    }
    if not found:
        raise InputError(f"{package} has no public function with a docstring")
    return [*found.values()]


def _modules(package: Path) -> Iterator[tuple[str, tuple[ast.Module, bool]]]:
    for file in source_files(package):
        parts = file.relative_to(package.parent).with_suffix("").parts
        if _NOT_THE_LIBRARY.isdisjoint(parts[1:]) and all(map(str.isidentifier, parts)):
            with blaming(file):
                if not (tree := parsed(decode(read_bytes(file)).text)):
                    raise InputError("it is not valid Python")
            yield ".".join(parts).removesuffix(".__init__"), (tree, file.stem == "__init__")


def _imports(
    module: str, tree: ast.Module, is_package: bool
) -> Iterator[tuple[str, str, str | None]]:
    """Yields the module, the name and any alias of each thing that a package imports."""
    for node in tree.body if is_package else ():
        if isinstance(node, ast.ImportFrom):
            above = module.rsplit(".", node.level - 1)[0] if node.level else None
            origin = ".".join(filter(None, (above, node.module)))
            yield from ((origin, one.name, one.asname) for one in node.names)


def _function(name: str, node: ast.FunctionDef, docstring: str) -> Function:
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    text = docstring[:LONGEST_DOCSTRING].encode(errors="replace").decode()
    return Function(
        name, f"({ast.unparse(node.args)}){returns}", tuple(_parameters(node.args)), text
    )


def _parameters(arguments: ast.arguments) -> Iterator[Parameter]:
    """An optional one is passed by its name, and is left out if it cannot be."""
    placed = [*arguments.posonlyargs, *arguments.args]
    required = placed[: len(placed) - len(arguments.defaults)]
    yield from (Parameter(one.arg) for one in required)
    yield from (Parameter(one.arg, False, True) for one in arguments.args if one not in required)
    for one, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        yield Parameter(one.arg, default is None, True)
