"""coevo's Python API. This module and `coevo.extend` are public; all other modules may change."""

from coevo.workspace import Workspace
from coevo_core.errors import InputError, RunError

__all__ = ["InputError", "RunError", "Workspace"]
