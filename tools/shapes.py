"""The shapes of the paper's models, from third-party copies of their configurations. No weights."""

from typing import Any

from transformers import AutoConfig

_QWEN = {"vocab_size": 151936, "num_attention_heads": 32, "head_dim": 128}
SHAPES: dict[str, dict[str, Any]] = {
    "Qwen/Qwen3-4B-Instruct-2507": {
        **_QWEN,
        "model_type": "qwen3",
        "hidden_size": 2560,
        "num_hidden_layers": 36,
        "intermediate_size": 9728,
        "num_key_value_heads": 8,
        "tie_word_embeddings": True,
    },
    "Qwen/Qwen3-30B-A3B-Instruct-2507": {
        **_QWEN,
        "model_type": "qwen3_moe",
        "hidden_size": 2048,
        "num_hidden_layers": 48,
        "moe_intermediate_size": 768,
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "norm_topk_prob": True,
        "num_key_value_heads": 4,
        "tie_word_embeddings": False,
    },
    "allenai/Olmo-3-7B-Instruct": {
        "model_type": "olmo3",
        "vocab_size": 100278,
        "hidden_size": 4096,
        "num_hidden_layers": 32,
        "intermediate_size": 11008,
        "num_attention_heads": 32,
        "num_key_value_heads": 32,
        "tie_word_embeddings": False,
    },
}


def config_of(model: str, **changes: Any) -> Any:
    return AutoConfig.for_model(**SHAPES[model] | changes, dtype="bfloat16")
