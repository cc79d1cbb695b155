"""`python -m integrand` is the `integrand` command."""

import sys

from integrand.cli import main

if __name__ == "__main__":
    sys.exit(main())
