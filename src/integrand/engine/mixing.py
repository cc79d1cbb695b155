"""Whether chains that advance together have mixed."""

from __future__ import annotations

from integrand.records import Array, Check

# If chain means hold more of a variance than this, each chain has under ten effective draws.
UNMIXED = 0.1
DRIFT_ALLOWED = 3.5


def between_chains(traces: Array) -> Array:
    """The share of the variance of each trace (steps, chains, k) that lies between chains."""
    return traces.mean(0).var(0, ddof=1) / traces.var((0, 1))


def chain_checks(unmixed: float, drift: float, remedy: str) -> dict[str, Check]:
    return {
        "chain_mixing": Check(
            unmixed, UNMIXED, "share of a variance that lies between chains", remedy
        ),
        "chain_drift": Check(
            drift, DRIFT_ALLOWED, "errors between the chains' first quarter and last half", remedy
        ),
    }
