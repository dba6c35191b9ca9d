"""This module and `coevo.extend` are coevo's public Python API, and all others may change."""

from coevo.workspace import Workspace
from coevo_core.errors import InputError, RunError

__all__ = ["InputError", "RunError", "Workspace"]
