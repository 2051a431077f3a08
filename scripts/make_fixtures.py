#!/usr/bin/env python3
"""Write tests/fixtures with the real torch, safetensors and gguf libraries."""

import shutil
from pathlib import Path

from fixtures import big_endian_gguf, dcp_folder, fuzz_seeds, gguf_files, rank_saves, torch_files, torch_objects

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures"
# These need more libraries, and each has a script of its own.
WRITTEN_ELSEWHERE = {"packed", "zero"}


def main() -> None:
    for path in FIXTURES.iterdir():
        if path.is_file():
            path.unlink()
        elif path.name not in WRITTEN_ELSEWHERE:
            shutil.rmtree(path)
    torch_files.write_all(FIXTURES)
    torch_objects.write_all(FIXTURES)
    rank_saves.write_all(FIXTURES)
    gguf_files.write_all(FIXTURES)
    big_endian_gguf.write_all(FIXTURES)
    fuzz_seeds.write(FIXTURES / "seeds")
    dcp_folder.save(torch_files.dense(torch_files.model()), FIXTURES / "dcp", ranks=2)


if __name__ == "__main__":
    main()
