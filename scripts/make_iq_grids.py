#!/usr/bin/env python3
"""Write kernels/common/iq_grids.hpp, the code books of ggml's IQ types, from the gguf package."""

import textwrap
from pathlib import Path
from typing import Any

from gguf import quants

HEADER = """\
// Written by scripts/make_iq_grids.py. The values are part of the GGUF format, as ggml defines it.
#pragma once

#include "kernels/common/portable.hpp"

// An entry packs the ranks of its levels, lowest bits first: eight of 2 bits, or for IQ3 four of 3 bits.
namespace gpudiff::kernels {

// clang-format off
"""
FOOTER = "// clang-format on\n\n}  // namespace gpudiff::kernels\n"


def table(element: str, name: str, values: list[str]) -> str:
    body = textwrap.fill(", ".join(values), 120, initial_indent="    ", subsequent_indent="    ")
    return f"GPUDIFF_TABLE {element} {name}[{len(values)}] = {{\n{body}}};\n"


def grid(name: str, kind: Any) -> str:
    kind.init_grid()
    bits = 2 if kind.grid_shape[1] == 8 else 3
    entries = [
        sum(kind.grid_map.index(int(level)) << (bits * place) for place, level in enumerate(row))
        for row in kind.grid.reshape(kind.grid_shape)
    ]
    return table("u16", name, [f"0x{entry:04x}" for entry in entries])


def main() -> None:
    tables = [
        table("i32", "iq4_levels", [str(level) for level in quants.IQ4_NL.kvalues]),
        grid("iq1_grid", quants.IQ1_S),
        grid("iq2_xxs_grid", quants.IQ2_XXS),
        grid("iq2_xs_grid", quants.IQ2_XS),
        grid("iq2_s_grid", quants.IQ2_S),
        grid("iq3_xxs_grid", quants.IQ3_XXS),
        grid("iq3_s_grid", quants.IQ3_S),
    ]
    target = Path(__file__).resolve().parent.parent / "kernels/common/iq_grids.hpp"
    target.write_text(HEADER + "\n".join(tables) + FOOTER)


if __name__ == "__main__":
    main()
