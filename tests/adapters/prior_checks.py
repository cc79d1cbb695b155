"""Checks that hold for any model with no data."""

import numpy as np

import integrand as ig
from integrand.run.target import Target

STEP = 1e-5


def assert_evidence(result, truth):
    """Within five errors, which a right answer fails once in a million runs."""
    evidence = result.log_evidence
    assert evidence.error < 0.012
    assert abs(evidence.value - truth) < 5 * evidence.error + 1e-4


def differences(function, z):
    steps = STEP * np.eye(len(z))
    return (function(z + steps) - function(z - steps)) / (2 * STEP)


def assert_gradient(model, z):
    target = Target(model)
    if target.has_gradient:
        gradient = target.with_gradient(z[None])[1][0]
        np.testing.assert_allclose(gradient, differences(target, z), rtol=1e-4, atol=1e-4)


def assert_normalised(model):
    """The integral is one, and what is integrated is the library's own density."""
    result = ig.fit(model, rng=0)
    assert_evidence(result, 0.0)
    space, unconstrained = model.space(), model.space("unconstrained")
    with np.errstate(all="ignore"):
        z = space.invert(result.draws(1, rng=1))
        np.testing.assert_allclose(space.invert(space.values(z)), z, atol=1e-6)
        log_jacobian = np.linalg.slogdet(differences(unconstrained.on_scale, z[0]))[1]
        theirs = unconstrained.transform(z)[1] + log_jacobian
        np.testing.assert_allclose(space.transform(z)[1], theirs, atol=1e-4)
        assert_gradient(model, z[0])
