"""Names the libraries that only some runs need. Each group is an extra in pyproject.toml."""

from importlib.util import find_spec

from coevo_core.errors import RunError

EXTRAS = {
    "documents": ("docx", "lxml", "mammoth", "markdownify", "pypdf", "tinycss2"),
    "embeddings": ("sentence_transformers",),
    "environments": ("gymnasium", "textarena"),
    "gepa": ("gepa",),
    "images": ("PIL",),
    "instructions": ("langdetect", "lm_eval"),
    "mcp": ("mcp",),
    "quantization": ("bitsandbytes",),
}


def require_extra(extra: str, purpose: str) -> None:
    """Refuses a missing extra with a RunError, since readers pass over an InputError."""
    if not all(map(find_spec, EXTRAS[extra])):
        raise RunError(
            f"{purpose} needs coevo's `{extra}` extra, which is not installed. "
            f"Install it with: pip install 'coevo[{extra}]'"
        )
