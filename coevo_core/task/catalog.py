"""Finds a task by its name, or a user's by its import path."""

from inspect import isclass

from coevo_core.errors import InputError, suggest
from coevo_core.importing import users_object
from coevo_core.task.base import Task
from coevo_core.task.chat import Chat
from coevo_core.task.checked import Checked
from coevo_core.task.classify import Classify
from coevo_core.task.code import Code
from coevo_core.task.documents import Documents
from coevo_core.task.environment import Environment
from coevo_core.task.extract import Extract
from coevo_core.task.images import Images
from coevo_core.task.library import Library
from coevo_core.task.maths import Maths
from coevo_core.task.named import NamedTask
from coevo_core.task.prose import Instructions, Open
from coevo_core.task.search import Search
from coevo_core.task.sql import Sql
from coevo_core.task.tools import Tools

_ALL: tuple[type[Task], ...] = (
    Maths,
    Code,
    Tools,
    Documents,
    Instructions,
    Open,
    Chat,
    Sql,
    Environment,
    Classify,
    Extract,
    Library,
    Search,
    Images,
)
TASKS = {task.name: task for task in _ALL}
# The columns of a file tell these apart, so any run can be scored on their questions.
BY_KIND = {task.kind: task for task in _ALL if not issubclass(task, NamedTask)}


def find_task(name: str) -> type[Task]:
    if name in TASKS:
        return TASKS[name]
    if ":" not in name:
        raise InputError(f"unknown task '{name}'. {suggest(name, TASKS)}")
    found = users_object(name, "task")
    return found if isclass(found) and issubclass(found, Task) else Checked
