"""`python -m pseudopost_py` is the `pseudopost` command."""

import sys

from pseudopost_py.cli import main

if __name__ == "__main__":
    sys.exit(main())
