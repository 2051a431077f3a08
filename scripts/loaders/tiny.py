"""Builds a tiny random model of any type in transformers."""

import contextlib
import itertools
from typing import Any

import torch
import transformers
from transformers.initialization import no_init_weights

from loaders import classes, configs
from loaders.sizes import DEPTHS, INNER_WIDTHS, WIDTHS, shrunk, smaller_settings

MOST_PARAMETERS = 40_000_000
# The first class whose name has one of these is the type's most complete.
HEADS = ("ConditionalGeneration", "CausalLM", "LMHead", "MaskedLM", "Detection", "Segmentation", "Classification", "")


def class_of(model_type: str) -> Any:
    kinds = classes.classes_of(model_type)
    return next((kind for head in HEADS for kind in kinds if head in kind.__name__), None)


def settings_for(kind: Any) -> dict[str, Any] | None:
    """The smallest that the class builds from. None if it builds from none, or only as a large model."""
    all_limits = [DEPTHS | INNER_WIDTHS | WIDTHS, DEPTHS | INNER_WIDTHS, WIDTHS | INNER_WIDTHS, DEPTHS, {}]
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
    with no_init_weights():
        model = kind(configs.made(kind.config_class, **settings))
    model.tie_weights()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.is_floating_point():
                parameter.normal_(std=0.05)
        for layer in model.modules():
            if isinstance(layer, torch.nn.Embedding) and layer.padding_idx is not None:
                layer.weight[layer.padding_idx] = 0  # Some loaders clear that row.
            if "FrozenBatchNorm" in type(layer).__name__:
                for buffer in layer.buffers():
                    buffer.uniform_(0.5, 1.5)  # They would hold whatever was in memory.
    return model.eval()
