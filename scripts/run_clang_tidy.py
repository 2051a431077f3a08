#!/usr/bin/env python3
"""Run clang-tidy on every C++ file of a build folder, and on the .cu files as the emulation compiles them."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def host_commands(build: Path) -> list[dict[str, str]]:
    """Return a command for each source or unit, less those for nvcc, which clang does not understand."""
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {entry["file"]: entry for entry in entries if "nvcc" not in entry["command"]}
    model = commands[str(ROOT / "src/core/format.cpp")]
    united = "".join(Path(path).read_text() for path in commands if Path(path).parent == build / "units")
    for source in sorted(path for top in ("kernels", "tests", "examples") for path in ROOT.glob(f"{top}/**/*.cpp")):
        # Sources that this configuration does not build are checked with the library's flags.
        is_built = str(source) in commands or f'"{source.relative_to(ROOT)}"' in united
        if not is_built and "emulation" not in source.parts:
            commands[str(source)] = model | {
                "file": str(source),
                "command": model["command"].replace(model["file"], str(source)) + " -DGPUDIFF_SOURCE_DIR='\"\"'",
            }
    # Units take longest, and so go first.
    return sorted(commands.values(), key=lambda entry: Path(entry["file"]).parent != build / "units")


def tidy(database: Path, source: str) -> bool:
    command = ["clang-tidy", "--quiet", "-p", str(database), "--extra-arg=-Wno-unknown-warning-option", source]
    if source.endswith(".cu"):
        command.append(f"--extra-arg-before=-isystem{ROOT / 'tests/emulation/lint'}")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    commands = host_commands(build)
    (database / "compile_commands.json").write_text(json.dumps(commands))
    sources = [str(Path(path).resolve()) for path in sys.argv[2:]] or [entry["file"] for entry in commands]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda source: tidy(database, source), sources))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
