"""scripts/test_packages.sh runs this beside a copy of the examples, in an environment that has only gpudiff."""

import importlib.metadata
import importlib.resources
import subprocess
import sys

import gpudiff

assert gpudiff.binary().startswith(sys.prefix)
assert (importlib.resources.files("gpudiff") / "py.typed").is_file()
assert all("extra ==" in requirement for requirement in importlib.metadata.requires("gpudiff"))
printed = subprocess.check_output([sys.executable, "-m", "gpudiff", "--version"], text=True)
assert printed == f"gpudiff {importlib.metadata.version('gpudiff')}\n"

summary = gpudiff.run_manifest("examples/jobs.json")
assert not summary.ok
assert sorted(job["status"] for job in summary["jobs"]) == ["failed"] + ["ok"] * 6
assert gpudiff.audit("examples/run")["first_bad"] == "examples/run/step-600.safetensors"
