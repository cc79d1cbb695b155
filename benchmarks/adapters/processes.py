"""Time a function, and run one where nothing has been compiled."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def timed(function):
    """The value, and the CPU seconds with those of any compiler that was started."""

    def clock():
        return time.process_time() + sum(os.times()[2:4])

    before = clock()
    return function(), clock() - before
