"""Random stored tensors of one module, in each packed layout and at any size. Every code is a valid one."""

import json

import torch

EXPERTS = 3


def covering(count, size):
    return -(-count // size)


def octets(*shape, low=0, high=256):
    return torch.randint(low, high, shape, dtype=torch.uint8)


def words(*shape):
    return octets(*shape[:-1], 4 * shape[-1]).view(torch.int32)


def factors(*shape, dtype=torch.float32):
    return (0.001 + 0.002 * torch.rand(shape)).to(dtype)


def fp8(*shape):
    return (50 * torch.randn(shape)).to(torch.float8_e4m3fn)


def exponents(*shape):
    return octets(*shape, low=115, high=125)


def gptq(rows, columns, bits, group, desc_act=False):
    rows, group = 32 * covering(rows, 32), columns if group == -1 else group
    places = torch.randperm(columns) if desc_act else torch.arange(columns)
    return {
        "qweight": words(columns * bits // 32, rows),
        "qzeros": words(covering(columns, group), rows * bits // 32),
        "scales": factors(covering(columns, group), rows, dtype=torch.float16),
        "g_idx": (places // group).int(),
    }


def awq(rows, columns, group):
    across = covering(rows, 8)
    scales = factors(columns // group, 8 * across, dtype=torch.float16)
    return {"qweight": words(columns, across), "qzeros": words(columns // group, across), "scales": scales}


def bnb_4bit(rows, columns, block, double=False):
    columns -= 1  # Blocks and bytes then straddle rows, and the last byte is half used.
    blocks = covering(rows * columns, block)
    state = {"quant_type": "nf4", "blocksize": block, "dtype": "bfloat16", "shape": [rows, columns]}
    parts = {"weight": octets(covering(rows * columns, 2), 1), "weight.absmax": factors(blocks)}
    parts["weight.quant_map"] = torch.linspace(-1, 1, 16) ** 3
    if double:
        state |= {"nested_blocksize": 256, "nested_dtype": "float32", "nested_offset": 0.0123}
        parts |= {"weight.absmax": octets(blocks), "weight.nested_absmax": factors(covering(blocks, 256))}
        parts["weight.nested_quant_map"] = torch.linspace(-1, 1, 256)
    text = torch.tensor(list(json.dumps(state).encode()), dtype=torch.uint8)
    return parts | {"weight.quant_state.bitsandbytes__nf4": text}


def bnb_int8(rows, columns):
    return {"weight": octets(rows, columns - 1).view(torch.int8), "SCB": factors(rows)}


def ct_integers(rows, columns, bits, group, symmetric=True):
    parts = {"weight_packed": words(rows, columns * bits // 32), "weight_shape": torch.tensor([rows, columns])}
    parts["weight_scale"] = factors(rows, columns // group, dtype=torch.bfloat16)
    return parts if symmetric else parts | {"weight_zero_point": words(covering(rows * bits, 32), columns // group)}


def fp8_tensor(rows, columns):
    return {"weight": fp8(rows, columns - 1), "weight_scale": factors(1)}


def fp8_channels(rows, columns):
    return {"weight": fp8(rows, columns - 1), "weight_scale": factors(rows, 1)}


def fp8_blocks(rows, columns, stack=()):
    scales = factors(*stack, covering(rows, 128), covering(columns - 1, 128))
    return {"weight": fp8(*stack, rows, columns - 1), "weight_scale_inv": scales}


def nvfp4(rows, columns, codes, overall):
    scales = octets(rows, columns // 16, high=0x7F).view(torch.float8_e4m3fn)
    return {codes: octets(rows, columns // 2), "weight_scale": scales, overall: factors(1)}


def ct_mxfp4(rows, columns):
    return {"weight_packed": octets(rows, columns // 2), "weight_scale": exponents(rows, columns // 32)}


def ct_mxfp8(rows, columns):
    return {"weight": fp8(rows, columns), "weight_scale": exponents(rows, columns // 32)}


def gpt_oss(rows, columns):
    groups = (EXPERTS, 8 * covering(rows, 8), columns // 32)
    return {"gate_up_proj_blocks": octets(*groups, 16), "gate_up_proj_scales": exponents(*groups)}


def mlx(rows, columns, bits, stack=()):
    scales, biases = (factors(*stack, rows, columns // 32, dtype=torch.bfloat16) for _ in range(2))
    codes = words(*stack, rows, columns * bits // 32).view(torch.uint32)
    return {"weight": codes, "scales": scales, "biases": -biases * 2 ** (bits - 1)}


def gguf_scale(rows, columns, stack=()):
    blocks = octets(*stack, rows, columns // 64, 36)
    blocks[..., :4] = octets(*blocks.shape[:-1], 4, high=0x7F)
    return {"weight": blocks.flatten(-2), "scale": factors(*stack or (1,))}
