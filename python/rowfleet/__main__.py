"""The `rowfleet` command, which runs the C++ program that is bundled with the package."""

import os
import sys

from rowfleet._program import PROGRAM


def main() -> None:
    """Replaces this process by the bundled `rowfleet` program, with the same arguments."""
    os.execv(PROGRAM, [PROGRAM, *sys.argv[1:]])


if __name__ == "__main__":
    main()
