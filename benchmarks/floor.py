"""The floor of a run: the CPU time that it spends in the model's own functions."""

from __future__ import annotations

import functools
import time
from contextlib import contextmanager
from unittest import mock


class Floor:
    """A stopwatch that runs only within the functions that it wraps."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def timed(self, function):
        @functools.wraps(function)
        def call(*arguments, **named):
            # A gradient by hand calls the likelihood too, which must not be counted twice.
            before, started = self.seconds, time.process_time()
            found = function(*arguments, **named)
            self.seconds = before + time.process_time() - started
            return found

        return call

    @contextmanager
    def of_likelihood(self, model):
        """Time a model's likelihood and its derivatives, with any compiling."""
        kind, names = type(model.likelihood), ("__call__", "with_gradient", "hessian")
        with mock.patch.multiple(kind, **{k: self.timed(getattr(kind, k)) for k in names}):
            yield
