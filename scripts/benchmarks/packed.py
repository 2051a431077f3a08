"""A benchmark model in the packed layouts that hubs hold most of, rounded to the nearest code."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file

Parts = dict[str, torch.Tensor]
GROUP = 128


def in_pairs(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
    return (low | high << 4).contiguous()


def in_words(nibbles: torch.Tensor) -> torch.Tensor:
    return in_pairs(nibbles[:, ::2], nibbles[:, 1::2]).view(torch.int32)


def four_bit_groups(weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return codes around a zero point of 8, and scales as [groups, rows]."""
    groups = weight.unflatten(1, (-1, GROUP))
    scales = (groups.abs().amax(2, keepdim=True) / 7.5).half()
    return (groups / scales).add_(8.5).clamp_(0, 15).byte().flatten(1), scales.squeeze(2).T.contiguous()


def fp8(weight: torch.Tensor) -> Parts:
    blocks = weight.view(len(weight) // GROUP, GROUP, -1, GROUP)
    scales = blocks.abs().amax((1, 3), keepdim=True) / 448
    return {
        "weight": (blocks / scales).to(torch.float8_e4m3fn).view(weight.shape),
        "weight_scale_inv": scales[:, 0, :, 0],
    }


def gptq(weight: torch.Tensor, desc_act: bool) -> Parts:
    places = torch.randperm(weight.shape[1]) if desc_act else torch.arange(weight.shape[1])
    codes, scales = four_bit_groups(weight.index_select(1, places.argsort()) if desc_act else weight)
    return {
        "qweight": in_words(codes.index_select(1, places) if desc_act else codes).T.contiguous(),
        "qzeros": in_words(torch.full(scales.shape, 7, dtype=torch.uint8)),
        "scales": scales,
        "g_idx": (places // GROUP).int(),
    }


def awq(weight: torch.Tensor) -> Parts:
    codes, scales = four_bit_groups(weight)
    evens_first = codes.T.unflatten(1, (-1, 4, 2)).transpose(2, 3).flatten(1)
    zeros = torch.full(scales.shape, 8, dtype=torch.uint8)
    return {"qweight": in_words(evens_first), "qzeros": in_words(zeros), "scales": scales}


def nf4_levels() -> torch.Tensor:
    """Quantiles of the normal distribution, as QLoRA defines them."""
    above, below = (torch.special.ndtri(torch.linspace(0.5, 0.9677083, count)) for count in (9, 8))
    return torch.cat([-below[1:].flip(0), above]) / above[-1]


def nf4(weight: torch.Tensor) -> Parts:
    blocks, levels = weight.view(-1, 64), nf4_levels()
    absmax = blocks.abs().amax(1)
    # A table of 255 steps is much quicker than a search for each weight.
    nearest = (torch.linspace(-1, 1, 255)[:, None] - levels).abs().argmin(1).byte()
    codes = nearest.index_select(0, (blocks * (127 / absmax[:, None])).add_(127.5).int().flatten())
    offset = float(absmax.mean())
    runs = (absmax - offset).view(-1, 256)
    nested = runs.abs().amax(1)
    state = {"quant_type": "nf4", "blocksize": 64, "dtype": "bfloat16", "shape": list(weight.shape)}
    state |= {"nested_blocksize": 256, "nested_dtype": "float32", "nested_offset": offset}
    return {
        "weight": in_pairs(codes[1::2], codes[::2])[:, None],
        "weight.absmax": (runs / nested[:, None] * 127.5 + 128).byte().flatten(),
        "weight.quant_map": levels,
        "weight.nested_absmax": nested,
        "weight.nested_quant_map": torch.linspace(-1, 1, 256),
        "weight.quant_state.bitsandbytes__nf4": torch.tensor(list(json.dumps(state).encode()), dtype=torch.uint8),
    }


GROUPS_OF_4_BITS = {"bits": 4, "group_size": GROUP}
FORMS: dict[str, tuple[Callable[[torch.Tensor], Parts], dict[str, Any]]] = {
    "fp8": (fp8, {"quant_method": "fp8", "weight_block_size": [GROUP, GROUP]}),
    "gptq": (partial(gptq, desc_act=False), {"quant_method": "gptq", "desc_act": False, **GROUPS_OF_4_BITS}),
    "gptq-desc-act": (partial(gptq, desc_act=True), {"quant_method": "gptq", "desc_act": True, **GROUPS_OF_4_BITS}),
    "nf4": (nf4, {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_use_double_quant": True}),
    "awq": (awq, {"quant_method": "awq", "version": "gemm", "zero_point": True, **GROUPS_OF_4_BITS}),
}


def folder_of(form: str, base: Path) -> Path:
    """Return a folder with the projections of `base` in this form, writing it unless it is there."""
    folder = base.with_name(f"{base.stem}-{form}")
    config = folder / "config.json"
    if not config.exists():  # It is written last.
        folder.mkdir(exist_ok=True)
        pack, settings = FORMS[form]
        torch.manual_seed(0)
        stored: Parts = {}
        with safe_open(base, "pt") as source:
            for name in source.offset_keys():
                weight = source.get_tensor(name)
                parts = pack(weight.float()) if name.endswith("_proj.weight") else {"weight": weight}
                stored |= {name.removesuffix("weight") + key: part for key, part in parts.items()}
        save_file(stored, folder / "model.safetensors")
        config.write_text(json.dumps({"quantization_config": settings}))
    return folder
