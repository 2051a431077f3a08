"""Finds where an array's values are, without copying them. It imports none of the libraries that make arrays."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpudiff._library import stream_of
from gpudiff._report import Error

ON_HOST = -1
# DLPack's kinds of device.
HOST_DEVICES, CUDA_DEVICES = {1, 3, 11}, {2, 13}

# As torch and NumPy name them, less their prefixes.
DTYPES = {
    f"{long}{bits}": f"{short}{bits}" for long, short in (("int", "I"), ("uint", "U")) for bits in (8, 16, 32, 64)
}
DTYPES |= {"float16": "F16", "float32": "F32", "float64": "F64", "bfloat16": "BF16", "bool": "BOOL"}
DTYPES |= {"complex64": "C64", "complex128": "C128", "float4_e2m1fn_x2": "F4", "float8_e8m0fnu": "F8_E8M0"}
DTYPES |= {"float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}
DTYPES |= {"float8_e4m3fnuz": "F8_E4M3FNUZ", "float8_e5m2fnuz": "F8_E5M2FNUZ"}
# DLPack's codes. The bits complete the name of the first five.
DLPACK_KINDS = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 5: "complex{}", 6: "bool", 10: "float8_e4m3fn"}
DLPACK_KINDS |= {11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz", 14: "float8_e8m0fnu"}


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass
class Borrowed:
    dtype: str
    shape: list[int]
    steps: list[int]  # In bytes.
    address: int
    card: int
    owner: object  # The memory lasts as long as this does.


def is_array(content: object) -> bool:
    return hasattr(content, "__dlpack__") or hasattr(content, "__array_interface__")


def borrow(array: Any) -> Borrowed:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch is not None and isinstance(array, torch.Tensor):
        found = _from_torch(torch, array)
    elif numpy is not None and isinstance(array, (numpy.ndarray, numpy.generic)):
        found = _from_numpy(numpy.asarray(array))
    else:
        found = _from_dlpack(array)
    if found.address == 0 and 0 not in found.shape:
        raise Error(f"this {type(array).__name__} has no values of its own; give the plain tensors that it holds")
    return found


def _dtype_named(name: str) -> str:
    if name not in DTYPES:
        raise Error(f"its dtype {name} is unsupported")
    return DTYPES[name]


def _row_major_steps(shape: Sequence[int], width: int) -> list[int]:
    steps = []
    for size in reversed(shape):
        steps.append(width)
        width *= size
    return steps[::-1]


def _from_numpy(array: Any) -> Borrowed:
    """NumPy's DLPack has no BF16 or FP8."""
    if not array.dtype.isnative:
        raise Error("its bytes are swapped; convert it with astype")
    address = array.__array_interface__["data"][0]
    return Borrowed(_dtype_named(array.dtype.name), list(array.shape), list(array.strides), address, ON_HOST, array)


def _from_torch(torch: Any, tensor: Any) -> Borrowed:
    if hasattr(tensor, "full_tensor") or hasattr(tensor, "local_shards") or hasattr(tensor, "ds_id"):
        raise Error(
            "it is sharded across ranks; gather the model first, as get_model_state_dict(model, "
            "options=StateDictOptions(full_state_dict=True)) does, or give each rank's to_local() tensors"
        )
    if tensor.is_meta:
        raise Error("it is on the meta device, and has no values; load the weights first, or give their files")
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        raise Error("it is sparse, nested or of a qint type; convert it with to_dense() or dequantize()")
    dtype = _dtype_named(str(tensor.dtype).removeprefix("torch."))
    plain = tensor.detach().resolve_conj().resolve_neg()
    if dtype.startswith(("F8", "F4")):
        plain = plain.view(torch.uint8)  # Older releases export no FP8.
    # torch exports only from its current device, and this puts that back.
    with torch.cuda.device(plain.device) if plain.is_cuda else contextlib.nullcontext():
        return _from_dlpack(plain, dtype)


def _export(array: Any, stream: int | None) -> object:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:  # Before DLPack 1.0.
        return array.__dlpack__(stream=stream)


def _from_dlpack(array: Any, dtype: str | None = None) -> Borrowed:
    try:
        kind, number = array.__dlpack_device__()
        if kind not in HOST_DEVICES | CUDA_DEVICES:
            raise Error("it is on a device that is neither the CPU nor a CUDA GPU; move it to the CPU")
        card = int(number) if kind in CUDA_DEVICES else ON_HOST
        # The capsule stays unconsumed, so its own destructor frees it.
        capsule = _export(array, None if card == ON_HOST else stream_of(card))
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as cause:
        raise Error(f"it cannot be borrowed through DLPack: {cause}; give it whole, on one device") from cause
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    is_versioned = name == b"dltensor_versioned"
    tensor = DLManagedTensorVersioned.from_address(pointer).tensor if is_versioned else DLTensor.from_address(pointer)
    if dtype is None:
        known = DLPACK_KINDS.get(tensor.code) if tensor.lanes == 1 else None
        dtype = _dtype_named(known.format(tensor.bits) if known else f"with the DLPack code {tensor.code}")
    shape, width = tensor.shape[: tensor.ndim], tensor.bits // 8
    steps = [width * stride for stride in tensor.strides[: tensor.ndim]] if tensor.strides else None
    address = tensor.data and tensor.data + tensor.byte_offset
    return Borrowed(dtype, shape, steps or _row_major_steps(shape, width), address, card, (array, capsule))
