"""Keywords that make any config of transformers small."""

import re
from typing import Any

from loaders import configs

DEPTHS = {
    r"(num|n)_(\w+_)?(layers?|blocks)|(en|de)coder_layers|depth": 2,
    r"first_k_dense_replace|num_dense_layers|num_nextn_predict_layers": 1,
    r"(num|n)_(local_|routed_)?experts|moe_num_experts": 4,
    r"num_experts_per_tok\w*|moe_(top_?)?k|top_k_experts": 2,
    r"n_group|topk_group": 1,
    r"\w*vocab_size\w*": 128,
    r"(pad|bos|eos|sep|cls|mask|decoder_start)_token_id": 1,
}
INNER_WIDTHS = {r"\w*intermediate_\w*size\w*|\w*ffn_(dim|hidden_size)|d_ff|dff|n_inner|mlp_dim": 48}
WIDTHS = {
    r"(out_)?hidden_(size|dim)|d_model|n_embd|embed(ding)?_(dim|size)|emb_dim|dim|projection_dim": 64,
    r"(num|n)_(attention_)?heads?|(en|de)coder_(num_)?attention_heads": 4,
    r"num_key_value_heads": 2,
    r"head_dim|d_kv": 16,
    r"\w+_lora_rank": 16,
}


def limit_of(key: str, limits: dict[str, int]) -> int | None:
    return next((limit for pattern, limit in limits.items() if re.fullmatch(pattern, key)), None)


def shrunk(key: str, setting: Any, limits: dict[str, int], others: dict[str, Any]) -> Any:
    if key == "layer_types":
        return setting[: others.get("num_hidden_layers")]
    return min(setting, limit_of(key, limits) or setting) if isinstance(setting, int) else setting


def smaller_settings(config: Any, limits: dict[str, int]) -> dict[str, Any]:
    """The keywords that make such a config smaller. What is computed from them is left to the class."""
    settings: dict[str, Any] = {}
    for key, default in configs.declared_defaults(type(config)).items():
        limit = limit_of(key, limits)
        if limit is not None and type(default) is int and default > limit:
            settings[key] = limit
        elif key == "depths" and isinstance(default, list) and limits.keys() >= DEPTHS.keys():
            settings[key] = [min(depth, 1) for depth in default]
    for key, part in configs.parts_of(config).items():
        settings[key] = {"model_type": part.model_type} | smaller_settings(part, limits)
    return settings
