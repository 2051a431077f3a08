"""The same for diffusers, whose models are saved under their live names."""

import contextlib
import inspect
import re
from typing import Any

import diffusers
import torch

from loaders.classes import name_patterns, pattern_of
from loaders.configs import as_json, flattened

# ModelMixin._fix_state_dict_keys_on_load has these in code. tests/interop holds them to it.
OLD_ATTENTION = {"query": "to_q", "key": "to_k", "value": "to_v", "proj_attn": "to_out.0"}


def defaults_of(kind: Any) -> dict[str, Any]:
    parameters = inspect.signature(kind.__init__).parameters.values()
    return dict(flattened({one.name: as_json(one.default) for one in parameters}))


def old_attention_rules(model: Any) -> list[dict[str, Any]]:
    paths = {
        pattern_of(path) for path, part in model.named_modules() if getattr(part, "_from_deprecated_attn_block", 0)
    }
    # A config may put such blocks where the default has none.
    if not any(path.endswith("attentions.#") for path in paths):
        return []
    return [
        {"pattern": rf"((attentions\.\d+)\.{re.escape(old)}\.)", "groups": [1], "targets": [rf"\1.{new}."]}
        for old, new in OLD_ATTENTION.items()
    ]


def entries() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in sorted(diffusers._import_structure["models"] + diffusers._import_structure["schedulers"]):
        kind = getattr(diffusers, name, None)
        if not isinstance(kind, type) or not issubclass(kind, diffusers.ConfigMixin):
            continue
        key = f"diffusers.{name}"
        found[f"config {key}"] = {"defaults": defaults_of(kind)}
        if not issubclass(kind, diffusers.ModelMixin):
            continue
        with contextlib.suppress(Exception), torch.device("meta"):
            model = kind()
            ignored = sorted(model._keys_to_ignore_on_load_unexpected or [])
            found[f"class {key}"] = {"names": name_patterns(list(model.state_dict())), "ignored": ignored}
            if rules := old_attention_rules(model):
                found[f"rules {key}"] = rules
    return found
