"""The `integrand` command."""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Sequence

from integrand.cli.arguments import Status, parser
from integrand.cli.streams import complain, explanation
from integrand.errors import UnreliableError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = parser().parse_args(arguments)
    try:
        from integrand.cli import commands  # It imports SciPy, which --help need not wait for.

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
            return commands.run(options)
    except KeyboardInterrupt:
        complain("interrupted")
        return Status.INTERRUPTED
    except Exception as failure:
        if (message := explanation(failure)) is None:
            raise
        if options.traceback:
            traceback.print_exc()
        complain(message)
        return Status.UNRELIABLE if isinstance(failure, UnreliableError) else Status.MISTAKE
