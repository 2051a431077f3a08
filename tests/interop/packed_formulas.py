"""Each packed layout as a NumPy formula, from a module's stored tensors and its quantization settings to F32."""

import json

import gguf
import numpy as np
from references import raw

E2M1 = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def floats(tensor):
    return tensor.float().numpy()


def fields(tensor, bits):
    """Cut each row, as a little-endian stream of bits, into unsigned numbers."""
    octets = np.frombuffer(raw(tensor), np.uint8).reshape(*tensor.shape[:-1], -1)
    stream = np.unpackbits(octets, axis=-1, bitorder="little")
    digits = stream.reshape(*tensor.shape[:-1], -1, bits)
    return sum(digits[..., place].astype(np.int16) << place for place in range(bits))


def spread(grid, shape, block=None):
    """Give each element the value of its block. Without `block`, the blocks divide the last two axes evenly."""
    grid = np.atleast_2d(grid)
    down, across = block or (shape[-2] // grid.shape[-2], shape[-1] // grid.shape[-1])
    return grid[..., np.arange(shape[-2]) // down, :][..., np.arange(shape[-1]) // across]


def powers_of_two(exponents):
    return np.ldexp(np.float32(1), exponents.numpy().astype(np.int32) - 127)


def gptq(parts, settings):
    bits, groups = settings["bits"], parts["g_idx"].numpy()
    zeros = (fields(parts["qzeros"], bits) + (settings["checkpoint_format"] == "gptq")) % 2**bits
    return (fields(parts["qweight"].T, bits) - zeros[groups].T) * floats(parts["scales"])[groups].T


def awq(parts, _):
    def unpacked(words):
        return fields(words, 4).reshape(len(words), -1, 8)[..., [0, 4, 1, 5, 2, 6, 3, 7]].reshape(len(words), -1).T

    codes = unpacked(parts["qweight"])
    return (codes - spread(unpacked(parts["qzeros"]), codes.shape)) * spread(floats(parts["scales"]).T, codes.shape)


def bnb_4bit(parts, _):
    state = json.loads(raw(next(part for name, part in parts.items() if "quant_state" in name)))
    absmax = parts["weight.absmax"].numpy()
    if "nested_offset" in state:
        nested = floats(parts["weight.nested_absmax"])[np.arange(len(absmax)) // state["nested_blocksize"]]
        absmax = floats(parts["weight.nested_quant_map"])[absmax] * nested + np.float32(state["nested_offset"])
    codes = fields(parts["weight"], 4).reshape(-1, 2)[:, ::-1].ravel()[: np.prod(state["shape"])]
    values = floats(parts["weight.quant_map"])[codes] * absmax[np.arange(len(codes)) // state["blocksize"]]
    return values.reshape(state["shape"])


def bnb_int8(parts, _):
    return floats(parts["weight"]) * floats(parts["SCB"])[:, None] / 127


def ct_integers(parts, settings):
    bits, (rows, columns) = settings["config_groups"]["group_0"]["weights"]["num_bits"], parts["weight_shape"].tolist()
    codes, zeros = fields(parts["weight_packed"], bits)[:, :columns], 2 ** (bits - 1)
    if "weight_zero_point" in parts:
        zeros = spread(fields(parts["weight_zero_point"].T, bits).T[:rows], codes.shape)
    return (codes - zeros) * spread(floats(parts["weight_scale"]), codes.shape)


def scaled(parts, settings):
    scales = floats(parts.get("weight_scale_inv", parts.get("weight_scale")))
    return floats(parts["weight"]) * spread(scales, parts["weight"].shape, settings.get("weight_block_size"))


def nvfp4(parts, _):
    codes = E2M1[fields(parts.get("weight_packed", parts.get("weight")), 4)]
    values = codes * spread(floats(parts["weight_scale"]), codes.shape)
    if "weight_scale_2" in parts:
        return values * floats(parts["weight_scale_2"])
    return values / floats(parts["weight_global_scale"])


def mxfp4(parts, _):
    codes = E2M1[fields(parts.get("weight_packed", parts.get("weight")), 4)]
    return codes * spread(powers_of_two(parts.get("weight_scale", parts.get("scales"))), codes.shape)


def mxfp8(parts, _):
    return floats(parts["weight"]) * spread(powers_of_two(parts["weight_scale"]), parts["weight"].shape)


def gpt_oss(parts, _):
    values = E2M1[fields(parts["gate_up_proj_blocks"], 4)] * powers_of_two(parts["gate_up_proj_scales"])[..., None]
    return values.reshape(*values.shape[:2], -1).swapaxes(1, 2)


def mlx(parts, settings):
    codes = fields(parts["weight"], settings["bits"])
    return codes * spread(floats(parts["scales"]), codes.shape) + spread(floats(parts["biases"]), codes.shape)


def gguf_scale(parts, _):
    values = gguf.dequantize(parts["weight"].numpy(), gguf.GGMLQuantizationType.NVFP4)
    return values * floats(parts["scale"]).reshape(*values.shape[:-2], 1, 1)
