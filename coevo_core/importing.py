"""Imports a recipe, a task or a checker that the user names as `module:name`."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

from coevo_core.errors import InputError

_REMOVED = re.compile(
    r"'(OnePolicy|TakingTurns|Scene|group_relative|role_relative|majority_rewards|variant_prompt)'"
)


def users_object(name: str, noun: str) -> Any:
    module, _, attribute = name.partition(":")
    try:
        return getattr(import_module(module), attribute)
    except Exception as error:
        # The user's module can raise anything.
        if "'coevo.extend'" in str(error) and (gone := _REMOVED.search(str(error))):
            raise InputError(
                f"{noun} '{name}' uses {gone[1]}, which is gone from coevo.extend. CHANGELOG.md "
                "says how to rewrite it."
            ) from None
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == module
        hint = f". Put {module}.py in {Path.cwd()}, or install it." * is_absent
        raise InputError(f"{noun} '{name}' does not import: {error!r}{hint}") from None
