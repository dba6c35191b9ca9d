"""Sets up the process, before the big libraries are imported."""

import atexit
import ctypes
import gc
import os
import platform

from flows.access.credentials import mlflow_credentials

DEFAULTS = {
    # Nothing reports home.
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "VLLM_NO_USAGE_STATS": "1",
    # coevo prints its own progress and errors.
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "TOKENIZERS_PARALLELISM": "false",
    "TRANSFORMERS_VERBOSITY": "error",
    # On CUDA, transformers would fetch kernels from the Hub in mid-run, and fail when offline.
    "USE_HUB_KERNELS": "NO",
    # A request that is sent again may be obeyed twice. coevo catches up by itself.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    # Left without an address, Prefect would start a server that is open to all.
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
    # Arrow's own allocator holds on to what it has freed.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # A user's own tasks.py or flows/ must not shadow ours in a child.
    "PYTHONSAFEPATH": "1",
}
COMMAND_ID = "COEVO_COMMAND_ID"  # tells this command from the earlier ones of its process
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def prepare_process() -> None:
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    os.environ[COMMAND_ID] = os.urandom(8).hex()
    os.environ.update(mlflow_credentials(os.environ.get("MLFLOW_TRACKING_URI", "")))
    # At the usual threshold, collections take a good part of the time of the imports.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # and the last ones would take most of a second


def keep_freed_memory() -> None:
    """Stops glibc from returning each large tensor, which costs page faults to get back."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, -1)  # never
