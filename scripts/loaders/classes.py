"""What each model class holds once it is built: its tensors' names, its ties and the models inside it."""

import contextlib
import functools
import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import transformers
from transformers.models.auto import modeling_auto

from loaders import configs, sizes
from loaders.promises import Promises

# A model whose config leaves the type of a part open builds it through one of these.
AUTO_CLASSES = {
    "base": modeling_auto.MODEL_MAPPING_NAMES,
    "causal": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    "seq2seq": modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    "backbone": modeling_auto.MODEL_FOR_BACKBONE_MAPPING_NAMES,
}


def pattern_of(name: str) -> str:
    return re.sub(r"(?<![^.])\d+(?![^.])", "#", name)


def name_patterns(names: list[str]) -> str:
    """With # for a number, and a module's name alone for its weight and bias, since a config may add the bias."""
    modules = {name.removesuffix(".weight") for name in names if name.endswith(".weight")}
    stems = {re.sub(r"\.(weight|bias)$", "", name) for name in names} & modules
    rest = {name for name in names if re.sub(r"\.(weight|bias)$", "", name) not in modules}
    return " ".join(sorted({pattern_of(name) for name in stems | rest}))


def inner_models(module: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, child in module._modules.items():
        if isinstance(child, transformers.PreTrainedModel):
            yield prefix + name, child
        elif child is not None:
            yield from inner_models(child, f"{prefix}{name}.")


def path_of_config(outer: Any, inner: Any) -> str | None:
    """The dotted key of `inner` in `outer`, which may have been copied on its way."""
    parts = configs.parts_of(outer)
    places = {"": outer} | parts
    keys = [key for key in places if places[key] is inner] or [
        key for key in places if type(places[key]) is type(inner)
    ]
    if keys:
        return keys[0]
    return next((f"{key}.{path}" for key, part in parts.items() if (path := path_of_config(part, inner))), None)


def role_of(model: Any) -> str | None:
    name, model_type = type(model).__name__, model.config.model_type
    return next((role for role, names in AUTO_CLASSES.items() if names.get(model_type) == name), None)


def kinds_of_layers(model: Any, left_out: tuple[str, ...]) -> dict[str, Any]:
    """Those that a LoRA treats otherwise than a linear layer or a convolution."""
    nn = torch.nn
    embeddings, transposed, parameters = set(), set(), {}
    for path, layer in model.named_modules(remove_duplicate=False):
        if f"{path}.".startswith(left_out):
            continue
        is_conv1d = isinstance(layer, transformers.pytorch_utils.Conv1D)
        if isinstance(layer, nn.Embedding):
            embeddings.add(pattern_of(path))
        elif is_conv1d or getattr(layer, "is_transposed", False) is True:
            transposed.add(pattern_of(path))
        matrices = [name for name, tensor in layer.named_parameters(recurse=False) if tensor.dim() > 1]
        if (
            matrices
            and not is_conv1d
            and not isinstance(layer, (nn.Linear, nn.Embedding, nn.Conv1d, nn.Conv2d, nn.Conv3d))
        ):
            parameters[pattern_of(path)] = matrices
    return {"embeddings": sorted(embeddings), "transposed": sorted(transposed), "parameters": parameters}


def key_of_same_config(outer: Any, inner: Any) -> str | None:
    """Like `path_of_config`, but None for a copy with other sizes, such as the one of T5's decoder."""
    key = path_of_config(outer, inner)
    if key is None:
        return None
    original = functools.reduce(getattr, key.split("."), outer) if key else outer
    return key if original is inner or original.to_dict() == inner.to_dict() else None


def describe(model: Any, entries: dict[str, Any]) -> None:
    inner = dict(inner_models(model))
    starts = tuple(f"{path}." for path in inner)
    saved = [name for name in model.state_dict() if not name.startswith(starts)]
    computed = {name for name, _ in model.named_buffers() if not name.startswith(starts)} - set(saved)
    ignored = set(type(model)._keys_to_ignore_on_load_unexpected or [])
    ignored |= {
        re.escape(".".join(name.split(".")[-2:])) + "$" for name in computed if "#" not in pattern_of(name)[-12:]
    }
    promised = Promises(model, functools.partial(key_of_same_config, model.config))
    biases = {name.removesuffix("weight") + "bias" for name in saved if name.endswith(".weight")}
    unsure = [name for name in saved if name not in promised.sure and name not in biases]
    may_lack = {*(model._keys_to_ignore_on_load_missing or []), *(model._keys_to_ignore_on_save or [])}
    entry = {
        "model_type": model.config.model_type,
        "prefix": model.base_model_prefix,
        "names": name_patterns(saved),
        "ties": dict(model._tied_weights_keys or {}),
        "ignored": sorted(ignored),
        "optional": name_patterns(unsure),
        "may_lack": sorted(may_lack),
        "counts": {path: key for path, key in promised.counts.items() if "#" not in pattern_of(path)},
        "rows": {path: key for path, key in promised.rows.items() if "#" not in pattern_of(path)},
        "inner": {},
    } | kinds_of_layers(model, starts)
    for path, part in inner.items():
        place: dict[str, Any] = {"class": type(part).__name__, "config": path_of_config(model.config, part.config)}
        place["role"] = role_of(part) if place["config"] else None
        place["optional"] = path not in promised.sure
        place["resized"] = key_of_same_config(model.config, part.config) is None
        can_have_pooler = "add_pooling_layer" in inspect.signature(type(part).__init__).parameters
        is_set_by_config = hasattr(model.config, "add_pooling_layer") or hasattr(part.config, "add_pooling_layer")
        if can_have_pooler and not is_set_by_config and getattr(part, "pooler", "") is None:
            place["without"] = "pooler"
        entry["inner"][path] = {key: item for key, item in place.items() if item}
        describe(part, entries)
    key = f"class {type(model).__name__}"
    entries[key] = united(entries.get(key, {}), entry)


def united(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    entry = second | first
    own, other = (set(one.get("names", "").split()) for one in (first, second))
    optional = {*first.get("optional", "").split(), *second.get("optional", "").split()}
    entry["names"] = " ".join(sorted(own | other))
    entry["optional"] = " ".join(sorted(optional | (own ^ other if first and second else set())))
    for key in ("ignored", "embeddings", "transposed", "may_lack"):
        entry[key] = sorted({*first.get(key, []), *second.get(key, [])})
    for key in ("ties", "inner", "parameters", "counts", "rows"):
        entry[key] = second.get(key, {}) | first.get(key, {})
    return {key: entry[key] for key in sorted(entry) if entry.get(key)}


@functools.cache
def public_classes(package: str) -> list[Any]:
    structure = getattr(importlib.import_module(package), "_import_structure", {})
    found = []
    for module, names in sorted(structure.items()):
        with contextlib.suppress(ImportError):
            if module.startswith("modeling_"):
                found += [getattr(importlib.import_module(f"{package}.{module}"), name, None) for name in sorted(names)]
    models = [kind for kind in found if isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)]
    return [kind for kind in models if "PreTrained" not in kind.__name__.replace("Pretrained", "PreTrained")]


def classes_of(model_type: str) -> list[Any]:
    config_class = transformers.CONFIG_MAPPING[model_type]
    package = config_class.__module__.rpartition(".")[0]
    return [kind for kind in public_classes(package) if kind.config_class is config_class]


def with_other_widths(config_class: Any) -> Any:
    """For a class whose default widths do not fit each other."""
    return config_class(**sizes.smaller_settings(config_class(), sizes.WIDTHS))


def starting_configs(config_class: Any) -> Iterator[Any]:
    """Those to try in turn, the most complete first."""
    for make in (configs.with_every_part, configs.made, configs.with_gaps_filled, with_other_widths):
        with contextlib.suppress(Exception):
            yield make(config_class)


def built(kind: Any) -> Any:
    """Without values. None if no config of defaults will do."""
    for config in starting_configs(kind.config_class):
        with (
            contextlib.suppress(Exception),
            torch.device("meta"),
            mock.patch.object(transformers.PreTrainedModel, "init_weights"),
        ):
            return kind(config)
    return None


def entries(model_type: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the names of the type's classes, and the entries of those and of the classes inside them."""
    found: dict[str, Any] = {}
    names = []
    for kind in classes_of(model_type):
        if (model := built(kind)) is not None:
            describe(model, found)
            names.append(kind.__name__)
    roles = {role: name for role, auto in AUTO_CLASSES.items() if (name := auto.get(model_type)) in names}
    return ({"all": names} | roles if names else {}), found
