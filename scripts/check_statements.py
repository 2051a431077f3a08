#!/usr/bin/env python3
"""Fail if C++ uses `?:` as a statement. It chooses between values; a choice between actions is an `if`."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMENT_OR_LITERAL = re.compile(
    r"""R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'|//[^\n]*|/\*.*?\*/""", re.DOTALL
)
TOKEN = re.compile(r"\w+|[=!<>]=|\S")


def lines_with_ternary_statements(text: str) -> Iterator[int]:
    code = COMMENT_OR_LITERAL.sub(lambda found: "\n" * found[0].count("\n"), text)
    # For each open bracket: whether its statement so far uses a value, and where a `?` came before any use.
    uses_value: list[bool] = [False]
    question: list[int | None] = [None]
    for token in TOKEN.finditer(code):
        if token[0] in {"(", "[", "{"}:
            uses_value.append(token[0] != "{")
            question.append(None)
        elif token[0] in {")", "]", "}"} and len(question) > 1:
            uses_value.pop()
            question.pop()
        elif token[0] in {"=", "return", "throw"}:
            uses_value[-1] = True
        elif token[0] == "?" and not uses_value[-1]:
            question[-1] = token.start()
        elif token[0] == ";":
            if question[-1] is not None:
                yield code.count("\n", 0, question[-1]) + 1
            uses_value[-1], question[-1] = False, None


def main() -> int:
    problems = [
        f"{path.relative_to(ROOT)}:{line}: `?:` is used as a statement; write `if`"
        for folder in ("src", "kernels", "tests", "scripts")
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in {".cpp", ".hpp", ".cu", ".cuh"}
        for line in lines_with_ternary_statements(path.read_text())
    ]
    print("\n".join(problems) or "statements: no `?:` in place of `if`")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
