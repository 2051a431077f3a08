"""Builds a tiny random model of any type in transformers."""

import contextlib
import itertools
import re
from typing import Any

import torch
import transformers

from loaders import classes, configs

MOST_PARAMETERS = 40_000_000
# The first class whose name has one of these is the type's most complete.
HEADS = ("ConditionalGeneration", "CausalLM", "LMHead", "MaskedLM", "Detection", "Segmentation", "Classification", "")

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


def class_of(model_type: str) -> Any:
    kinds = classes.classes_of(model_type)
    return next((kind for head in HEADS for kind in kinds if head in kind.__name__), None)


def settings_for(kind: Any) -> dict[str, Any] | None:
    """The smallest that the class builds from. None if it builds from none, or only as a large model."""
    all_limits = (DEPTHS | INNER_WIDTHS | WIDTHS, DEPTHS | INNER_WIDTHS, WIDTHS | INNER_WIDTHS, DEPTHS, {})
    for fills_gaps, limits in itertools.product((False, True), all_limits):
        with contextlib.suppress(Exception), torch.device("meta"):
            settings = configs.gap_fillers(kind.config_class) if fills_gaps else {}
            usual = configs.made(kind.config_class, **settings) or configs.with_every_part(kind.config_class)
            smaller = smaller_settings(usual, limits)
            settings = {key: shrunk(key, size, limits, smaller) for key, size in settings.items()} | smaller
            model = kind(configs.made(kind.config_class, **settings))
            if 0 < sum(tensor.numel() for tensor in (*model.parameters(), *model.buffers())) <= MOST_PARAMETERS:
                return settings
    return None


def random_model(kind: Any, settings: dict[str, Any]) -> Any:
    """Its norms and biases are random too, so that no two tensors are equal by chance."""
    transformers.set_seed(0)
    with transformers.initialization.no_init_weights():
        model = kind(configs.made(kind.config_class, **settings))
    model.tie_weights()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.is_floating_point():
                parameter.normal_(std=0.05)
    return model.eval()
