"""What a config class makes of a config.json: its defaults, the keys that it moves, and those that it computes.

Much of that is code, so it is found by changing one key at a time and seeing what follows.
"""

import copy
import dataclasses
import inspect
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import transformers
from transformers import CONFIG_MAPPING, AutoConfig, GenerationConfig, PreTrainedConfig

Settings = dict[str, Any]

TIE = "tie_word_embeddings"
# What nearly every class does, and so what is taken of a model that is not in the table.
USUAL_MOVES = {
    "rope_theta": ["rope_parameters.rope_theta"],
    "rope_scaling": ["rope_parameters"],
    "partial_rotary_factor": ["rope_parameters.partial_rotary_factor"],
}
BOOKKEEPING = {"transformers_version", "model_type", "id2label", "label2id", "_name_or_path", "dtype", "architectures"}
INTERNAL = ("_attn_impl", "_experts_impl", "_output_attentions", "_post_init", "_heterogen")
# No default has one of these values.
MARKERS = (0.4375, 6144 + 768)


def as_json(item: Any) -> Any:
    if isinstance(item, dict):
        return {str(key): as_json(inner) for key, inner in item.items()}
    if isinstance(item, list | tuple | set):
        return [as_json(inner) for inner in (sorted(item) if isinstance(item, set) else item)]
    if isinstance(item, float) and not math.isfinite(item):
        return json.dumps(item)
    return item if item is None or isinstance(item, str | int | float) else None


def flattened(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, item in settings.items():
        if isinstance(item, dict):
            yield from flattened(item, f"{prefix}{key}.")
        elif item is not None:
            yield prefix + key, item


def parts_of(config: Any) -> dict[str, Any]:
    return {key: part for key, part in vars(config).items() if isinstance(part, PreTrainedConfig)}


def key_of(config_class: Any) -> str:
    """Its model type, unless that stands for another class."""
    model_type = config_class.model_type
    is_registered = model_type in CONFIG_MAPPING and CONFIG_MAPPING[model_type] is config_class
    return str(model_type if is_registered else config_class.__name__)


def with_every_part(config_class: Any) -> Any:
    """With the parts that are optional too, and a BERT where the class has no default for one."""
    parts = config_class.sub_configs
    try:
        present = parts_of(config_class())
    except Exception:
        present = {}
    missing = {key: part for key, part in parts.items() if key not in present}
    stand_in = {"model_type": "bert", "is_decoder": True, "add_cross_attention": True}
    return config_class(**{key: dict(stand_in) if part is AutoConfig else part() for key, part in missing.items()})


def gap_fillers(config_class: Any) -> Settings:
    """Keywords for a class whose defaults leave out sizes that its models need, or ask for a backbone from timm."""
    declared, usual = declared_defaults(config_class), made(config_class)
    heads = declared.get("num_attention_heads") or 1
    sizes = {"num_key_value_heads": heads, "head_dim": (declared.get("hidden_size") or 64) // heads, "vocab_size": 128}
    sizes |= {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2, "prediction_length": 4}
    sizes |= {"vocabulary_map": {}, "layer_types": ["full_attention"] * (declared.get("num_hidden_layers") or 0)}
    settings = {key: size for key, size in sizes.items() if key in declared and getattr(usual, key, None) is None}
    if "backbone_config" in declared:
        settings["backbone_config"] = {"model_type": "resnet", "out_indices": [1, 2, 3, 4]}
    return settings


def with_gaps_filled(config_class: Any) -> Any:
    return config_class(**gap_fillers(config_class))


def made(config_class: Any, **settings: Any) -> Any:
    """None if the class refuses them."""
    try:
        return config_class(**copy.deepcopy(settings))
    except Exception:
        return None


def own_settings(config: Any) -> Settings:
    """Flat, and less its parts."""
    left_out = BOOKKEEPING | parts_of(config).keys()
    # A backbone saves `_out_features` as `out_features`.
    saved = {key.lstrip("_") if key.startswith("_out_") else key: item for key, item in vars(config).items()}
    own = {key: item for key, item in saved.items() if key not in left_out and not key.startswith(INTERNAL)}
    return dict(flattened(as_json(own)))


def declared_defaults(config_class: Any) -> Settings:
    return {field.name: as_json(field.default) for field in dataclasses.fields(config_class)}


def moves_of(config_class: Any) -> dict[str, list[str]]:
    """The older keys that it takes, each with the keys that it gives their value to."""
    source = "".join(source_of(kind) for kind in config_class.__mro__ if ".models." in kind.__module__)
    older = set(re.findall(r"""(?:kwargs\.(?:pop|get)\(|getattr\(\s*self,)\s*["'](\w+)""", source))
    declared = declared_defaults(config_class)
    older = (older - declared.keys()) | (USUAL_MOVES.keys() if "rope_parameters" in declared else set())
    moves = {alias: [key] for alias, key in config_class.attribute_map.items()}
    for key in sorted(older - moves.keys()):
        for marker in MARKERS if key != "rope_scaling" else [{"rope_type": "linear", "factor": 7.4375}]:
            config = made(config_class, **{key: marker})
            wanted = marker["factor"] if isinstance(marker, dict) else marker
            found = own_settings(config) if config else {}
            places = [place for place, item in found.items() if item == wanted and place.split(".")[0] != key]
            if places:
                moves[key] = [place.removesuffix(".factor") if key == "rope_scaling" else place for place in places]
                break
    return {key: places for key, places in moves.items() if places != USUAL_MOVES.get(key)}


def source_of(kind: Any) -> str:
    return "".join(inspect.getsource(member) for member in vars(kind).values() if is_written_by_hand(member))


def is_written_by_hand(member: Any) -> bool:
    return inspect.isfunction(member) and "/models/" in inspect.unwrap(member).__code__.co_filename


def other_values(item: Any) -> list[Any]:
    if isinstance(item, bool):
        return [not item]
    if isinstance(item, int | float):
        return [item * 2 or type(item)(1), item // 2]
    if isinstance(item, list):
        return [item[:-1], [number * 2 for number in item if isinstance(number, int)]]
    return ["gelu" if item != "gelu" else "relu"] if isinstance(item, str) else []


def doubled_sizes(config: Any) -> Settings:
    """Keywords for a model of twice the size, in all of its parts."""
    sizes = r".*(_size|_dim|_heads?|_layers?|_depth)|d_model"
    declared = declared_defaults(type(config))
    settings: Settings = {
        key: 2 * size for key, size in declared.items() if type(size) is int and re.fullmatch(sizes, key)
    }
    return settings | {
        key: {"model_type": part.model_type} | doubled_sizes(part) for key, part in parts_of(config).items()
    }


def set_in_code(config: Any, given: Settings, prefix: str = "") -> Iterator[str]:
    """The keys, its parts' too, that are neither as given nor at their own class's defaults."""
    usual = own_settings(made(type(config)) or config)
    for key, item in own_settings(config).items():
        if given.get(key, usual.get(key)) != item:
            yield prefix + key
    for key, part in parts_of(config).items():
        own = {name: size for name, size in given.get(key, {}).items() if name != "model_type"}
        alone = made(type(part), **own)
        explained = set(set_in_code(alone, own, f"{prefix}{key}.")) if alone else set()
        yield from (one for one in set_in_code(part, own, f"{prefix}{key}.") if one not in explained)


def unknown_keys(config_class: Any, config: Any, computed: Settings) -> list[str]:
    """Those that it sets in ways that `computed_keys` cannot find: from its parts, in its parts, or over a default."""
    bare = {key: {"model_type": part.model_type} for key, part in parts_of(config).items()}
    widths = {key: declared_defaults(type(part)).get("hidden_size") for key, part in parts_of(config).items()}
    one_part_wider = [bare | {key: bare[key] | {"hidden_size": 2 * width}} for key, width in widths.items() if width]
    probes = [(made(config_class, **given), given) for given in (bare, doubled_sizes(config), *one_part_wider)]
    return sorted({key for probe, given in probes if probe for key in set_in_code(probe, given)} - computed.keys())


def computed_keys(config_class: Any, defaults: Settings) -> Settings:
    """The keys whose default follows from others: the key that each `copies`, or else those that it `follows`.

    With `always`, the class computes it whatever the file says.
    """
    declared = declared_defaults(config_class)
    candidates = {key for key, item in defaults.items() if declared.get(key) != item and key != TIE}
    candidates |= defaults.keys() & {"head_dim", "num_key_value_heads"}  # Some classes overwrite their own defaults.
    follows: dict[str, list[str]] = {}
    copies: dict[str, str] = {}
    for key in sorted(defaults.keys() & {*declared, TIE}) if candidates else []:
        for other in other_values(defaults[key]):
            if (config := made(config_class, **{key: other})) is None:
                continue
            found = own_settings(config)
            for changed in sorted(one for one in candidates - {key} if found.get(one) != defaults[one]):
                follows.setdefault(changed, []).append(key)
                if found.get(changed) == other and defaults[changed] == defaults[key] and not isinstance(other, str):
                    copies[changed] = key
            break
    # Only a few texts were tried, so one that has any effect may have more: T5's "gated-gelu" sets is_gated_act.
    texts = sorted({key for inputs in follows.values() for key in inputs if isinstance(defaults[key], str)})
    follows |= {key: texts for key in sorted(candidates - follows.keys() - declared.keys()) if texts}
    ways: Settings = {
        key: {"copies": copies[key]} if [copies.get(key)] == inputs else {"follows": inputs}
        for key, inputs in follows.items()
    }
    return {key: how | ({"always": True} if ignores(config_class, key, defaults) else {}) for key, how in ways.items()}


def ignores(config_class: Any, key: str, defaults: Settings) -> bool:
    """Whether a size that a file states has no effect at all."""
    if type(defaults[key]) is not int or key not in declared_defaults(config_class):
        return False
    general = own_settings(PreTrainedConfig())
    trials = [made(config_class, **{key: other}) for other in other_values(defaults[key])]
    return all(trial is not None and own_settings(trial) | general == defaults | general for trial in trials)


def tie_outcomes(config_class: Any, config: Any) -> str:
    """Whether it ties, as 0 or 1, where the file has no word of it, false and true.

    If its text part has a say, there are three times three: the part's word changes fastest.
    """
    part = parts_of(config).get("text_config")
    words: list[Settings] = [{}, {TIE: False}, {TIE: True}]
    inner = [{"text_config": {"model_type": part.model_type} | word} for word in words] if part else [{}]
    found = [made(config_class, **word, **text) or config for word in words for text in inner]
    outcomes = "".join(str(int(bool(getattr(one, TIE, False)))) for one in found)
    return outcomes[::3] if part and outcomes == "".join(3 * one for one in outcomes[::3]) else outcomes


def describe(config_class: Any, entries: dict[str, Any]) -> None:
    key = f"config {key_of(config_class)}"
    if key in entries:
        return
    config = made(config_class)
    general = own_settings(PreTrainedConfig())
    defaults = {key: item for key, item in (own_settings(config) if config else {}).items() if general.get(key) != item}
    parts = {name: part for name, part in config_class.sub_configs.items() if part is not AutoConfig}
    parts |= {name: type(part) for name, part in (parts_of(config) if config else {}).items()}
    parts = {name: part for name, part in parts.items() if hasattr(part, "model_type")}
    flat = made(config_class, vocab_size=MARKERS[1]) if "text_config" in parts else None
    outcomes = tie_outcomes(config_class, config) if config else "001"
    computed = computed_keys(config_class, defaults)
    entry = {
        "defaults": defaults,
        "computed": computed,
        "unknown": unknown_keys(config_class, config, computed) if config else [],
        "moves": moves_of(config_class),
        "parts": dict.fromkeys(config_class.sub_configs, "") | {name: key_of(part) for name, part in parts.items()},
        "open_parts": [name for name, part in config_class.sub_configs.items() if part is AutoConfig],
        "was_flat": flat is not None and getattr(flat.text_config, "vocab_size", None) == MARKERS[1],
        "tied": outcomes if outcomes != "001" else None,
    }
    entries[key] = {name: item for name, item in entry.items() if item}
    for part in parts.values():
        describe(part, entries)


def entries(model_type: str) -> dict[str, Any]:
    """Of its config class, and of those of its parts."""
    found: dict[str, Any] = {}
    config_class = CONFIG_MAPPING[model_type]
    describe(config_class, found)
    return found | {f"config {model_type}": found[f"config {key_of(config_class)}"]}


def general_entries() -> dict[str, Any]:
    generation = as_json(GenerationConfig._get_default_generation_params())
    return {
        "any config": {"defaults": own_settings(transformers.PreTrainedConfig()), "moves": USUAL_MOVES},
        "generation": generation,
    }
