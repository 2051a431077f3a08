"""The `gpudiff` command, which becomes the binary."""

import os
import sys

from gpudiff._process import binary


def main() -> None:
    os.execv(binary(), ["gpudiff", *sys.argv[1:]])


if __name__ == "__main__":
    main()
