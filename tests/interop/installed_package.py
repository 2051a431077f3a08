"""scripts/test_packages.sh runs this beside a copy of the examples, in an environment that has only gpudiff."""

import ctypes
import importlib.metadata
import importlib.resources
import subprocess
import sys

import gpudiff
from gpudiff._arrays import DLTensor

assert gpudiff.binary().startswith(sys.prefix)
assert (importlib.resources.files("gpudiff") / "py.typed").is_file()
assert all("extra ==" in requirement for requirement in importlib.metadata.requires("gpudiff"))
printed = subprocess.check_output([sys.executable, "-m", "gpudiff", "--version"], text=True)
assert printed == f"gpudiff {importlib.metadata.version('gpudiff')}\n"

summary = gpudiff.run_manifest("examples/jobs.json")
assert not summary.ok
assert sorted(job["status"] for job in summary["jobs"]) == ["failed"] + ["ok"] * 6
assert gpudiff.audit("examples/run")["first_bad"] == "examples/run/step-600.safetensors"


class Floats:
    """A DLPack array, since this environment has no library that makes one."""

    def __init__(self, *values):
        self.values, self.shape = (ctypes.c_float * len(values))(*values), (ctypes.c_int64 * 1)(len(values))
        self.tensor = DLTensor(ctypes.addressof(self.values), 1, 0, 1, 2, 32, 1, self.shape)

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, stream=None):
        signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        return signature(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(self.tensor), b"dltensor", None)


assert gpudiff.diff({"w": Floats(1, 2)}, {"w": Floats(1, 5)})["total"]["max_abs"] == 3
gpudiff.testing.assert_same(gpudiff.fingerprint({"w": Floats(1, 2)}), {"w": Floats(1, 2)})
