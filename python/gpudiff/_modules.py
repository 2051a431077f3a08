"""What a torch module would save: its tensors, and the files that describe them."""

from __future__ import annotations

import json
import re
from typing import Any

# These wrap a whole model, and only put their own name before its tensors'.
WRAPPERS = {"DistributedDataParallel": "module", "DataParallel": "module", "OptimizedModule": "_orig_mod"}
# What PEFT computes an adapter's scale from, beside the shapes of its factors.
SCALE_KEYS = ("lora_alpha", "alpha", "alpha_pattern", "use_rslora")


def unwrapped(module: Any) -> Any:
    inner = next((WRAPPERS[kind.__name__] for kind in type(module).__mro__ if kind.__name__ in WRAPPERS), None)
    return module if inner is None else unwrapped(getattr(module, inner))


def saved_state(module: Any) -> dict[str, Any]:
    """Like `save_pretrained`, it leaves out a tied weight's second name. A tie that has come apart keeps both."""
    if not hasattr(module, "named_modules"):
        return dict(module.state_dict())
    state: dict[str, Any] = dict(module.state_dict(keep_vars=True))
    for name in getattr(module, "_keys_to_ignore_on_save", None) or ():
        state.pop(name, None)
    patterns = [
        re.compile(re.escape(f"{path}." if path else "") + f".*(?:{key})")
        for path, inner in module.named_modules()
        for key in getattr(type(inner), "_tied_weights_keys", None) or vars(inner).get("_tied_weights_keys") or ()
    ]
    names_of: dict[int, list[str]] = {}
    for name, tensor in state.items() if patterns else ():
        names_of.setdefault(id(tensor), []).append(name)
    for names in names_of.values():
        tied = [name for name in names if len(names) > 1 and any(pattern.match(name) for pattern in patterns)]
        for name in tied[1:] if tied == names else tied:
            del state[name]
    return state


def side_files(module: Any) -> dict[str, str]:
    files = config_files(module)
    adapters = {name: config.to_dict() for name, config in (getattr(module, "peft_config", None) or {}).items()}
    if "default" in adapters:
        files["adapter_config.json"] = json.dumps(adapters.pop("default"), default=list)
    if adapters:
        # Those of other names are read as plain tensors, so their scales must count as the model's settings.
        settings = json.loads(files.get("config.json", "{}"))
        settings["adapters"] = {name: {key: one.get(key) for key in SCALE_KEYS} for name, one in adapters.items()}
        files["config.json"] = json.dumps(settings)
    return files


def config_files(module: Any) -> dict[str, str]:
    config = getattr(module, "config", None)
    if hasattr(config, "to_json_string"):
        settings = json.loads(config.to_json_string())  # type: ignore[union-attr]
        # A config keeps the class of the checkpoint that it came from.
        for kind in reversed(type(module).__mro__):
            if kind.__module__.startswith("transformers.models."):
                settings["architectures"] = [kind.__name__]
        files = {"config.json": json.dumps(settings, indent=2, sort_keys=True) + "\n"}
        if getattr(module, "generation_config", None) is not None and module.can_generate():
            files["generation_config.json"] = module.generation_config.to_json_string()
        return files
    if config is not None and hasattr(module, "to_json_string"):  # diffusers
        return {"config.json": module.to_json_string()}
    return {}
