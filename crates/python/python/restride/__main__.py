"""The command `restride`, which is the program that `cargo install` builds."""

import sys

from ._restride import _run_command


def main() -> int:
    return _run_command(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
