"""The `rowfleet` command, which becomes the program that the package carries."""

import os
import sys

from rowfleet._program import PROGRAM


def main() -> None:
    os.execv(PROGRAM, [PROGRAM, *sys.argv[1:]])


if __name__ == "__main__":
    main()
