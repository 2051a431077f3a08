"""Check and time the Python package on arrays that are on a GPU. It needs only the driver, and no torch."""

import array
import ctypes
import sys
from typing import Any

import gpudiff
from gpudiff._arrays import DLTensor

from gpu_rates.timing import times_of

TENSORS = 16
BF16_ONE, BF16_TWO = 0x3F80, 0x4000
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Card:
    """The primary context of GPU 0, which torch would use too."""

    device = (2, 0)

    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with {status}")

    def copy_of(self, values: "array.array[int]") -> int:
        address, size = ctypes.c_uint64(), ctypes.c_size_t(2 * len(values))
        self.call("cuMemAlloc_v2", ctypes.byref(address), size)
        self.call("cuMemcpyHtoD_v2", address, ctypes.c_void_p(values.buffer_info()[0]), size)
        self.call("cuCtxSynchronize")
        return address.value

    def free_bytes(self) -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return free.value


class Host:
    """Stands in for a card in a rehearsal."""

    device = (1, 0)

    def __init__(self) -> None:
        self.kept: list[array.array[int]] = []

    def copy_of(self, values: "array.array[int]") -> int:
        self.kept.append(values[:])
        return self.kept[-1].buffer_info()[0]

    def free_bytes(self) -> int:
        return 0


class Bf16Array:
    def __init__(self, place: Card | Host, values: "array.array[int]") -> None:
        self.device, self.shape = place.device, (ctypes.c_int64 * 1)(len(values))
        self.tensor = DLTensor(place.copy_of(values), *place.device, 1, 4, 16, 1, self.shape)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device

    def __dlpack__(self, stream: int | None = None) -> Any:
        return new_capsule(ctypes.addressof(self.tensor), b"dltensor", None)


def main() -> int:
    place = Card() if sys.argv[1] == "cuda" else Host()
    count = (int(sys.argv[2]) << 20) // 2 // TENSORS
    # Every finite magnitude from 2^-15 to 1, scrambled.
    values = array.array("H", (BF16_ONE - i * 7919 % 1920 for i in range(1 << 13))) * (count >> 13)
    values[-1] = BF16_ONE
    a = {f"w{i}": Bf16Array(place, values) for i in range(TENSORS)}
    values[-1] = BF16_TWO
    b = {f"w{i}": Bf16Array(place, values) for i in range(TENSORS)}

    free = place.free_bytes()
    total = gpudiff.diff(a, b)["total"]
    largest = {entry["max"] for entry in gpudiff.stats(b)["models"][0]["tensors"]}
    is_right = (total["changed"], total["max_abs"], largest) == (TENSORS, 1, {2})
    is_right &= gpudiff.diff(gpudiff.fingerprint(a), a)["identical"]
    size = 2 * count * TENSORS / 1e9
    print(f"diff: {2 * size / times_of(lambda: gpudiff.diff(a, b))[0]:.0f} GB/s")
    print(f"stats: {size / times_of(lambda: gpudiff.stats(a))[0]:.0f} GB/s")
    print(f"fingerprint: {size / times_of(lambda: gpudiff.fingerprint(a))[0]:.0f} GB/s")
    print(
        f"It took {(free - place.free_bytes()) >> 20} MiB of the card. Its results are",
        "right." if is_right else "WRONG.",
    )
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
