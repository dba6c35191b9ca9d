"""The tasks, by the name that `task` in the settings gives, and by their kind in the tables."""

from coevo_core.task.base import Task
from coevo_core.task.code import Code
from coevo_core.task.documents import Documents
from coevo_core.task.maths import Maths
from coevo_core.task.prose import Instructions, Open
from coevo_core.task.tools import Tools

_ALL: tuple[type[Task], ...] = (Maths, Code, Tools, Documents, Instructions, Open)
TASKS = {task.name: task for task in _ALL}
BY_KIND = {task.kind: task for task in _ALL}
