"""The configs of the presets' models, from their published sizes, with a tiny tokenizer."""

from tiny import make_tokenizer
from transformers import AutoConfig

KEYS = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"),
    *("num_key_value_heads", "vocab_size", "tie_word_embeddings"),
)
SHAPES = {
    "Qwen3-0.6B": ("qwen3", 1024, 3072, 28, 16, 8, 151_936, True),
    "Qwen3-1.7B": ("qwen3", 2048, 6144, 28, 16, 8, 151_936, True),
    "Qwen3-4B": ("qwen3", 2560, 9728, 36, 32, 8, 151_936, True),
    "Qwen3-8B": ("qwen3", 4096, 12_288, 36, 32, 8, 151_936, False),
    "1.5B": ("qwen2", 1536, 8960, 28, 12, 2, 151_936, True),
    "Qwen2.5-3B": ("qwen2", 2048, 11_008, 36, 16, 2, 151_936, True),
    "7B": ("qwen2", 3584, 18_944, 28, 28, 4, 152_064, False),
    "Llama-3.2-3B": ("llama", 3072, 8192, 28, 24, 8, 128_256, True),
    "Linq-Embed-Mistral": ("mistral", 4096, 14_336, 32, 32, 8, 32_000, False),
}


def save_shape(folder, name, **changes):
    """Saves all of the model but its weights, and returns its config."""
    model_type, *sizes = next(shape for part, shape in SHAPES.items() if part in name)
    tokenizer = make_tokenizer(chat=True)
    values = dict(zip(KEYS, sizes, strict=True)) | {"head_dim": 128, "dtype": "bfloat16"}
    values |= {"max_position_embeddings": 32_768, "eos_token_id": tokenizer.eos_token_id}
    config = AutoConfig.for_model(model_type, **values | changes)
    config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return config
