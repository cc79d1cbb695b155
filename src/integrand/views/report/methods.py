"""What each method does, found from the phrase that names it in a result or a file."""

from __future__ import annotations

import re

# A pattern in the phrase, and a sentence in which each field is the key of a paper.
SENTENCES = {
    r"^nested Laplace": (
        "The latent variables were integrated out around their conditional mode ({nested_laplace}),"
        " and the bias of that step was measured and corrected."
    ),
    r"(?<!from )adaptive importance sampling": (
        "After a search for modes, a proposal was fitted to the posterior and then frozen for "
        "importance sampling ({importance}) with independently scrambled Sobol replicates "
        "({quasi_monte_carlo})."
    ),
    r"normal fitted to gradients": (
        "After a search for modes, a normal was fitted to the posterior's gradients at its own "
        "draws ({variational}), audited by Hamiltonian chains, and frozen for importance sampling "
        "({importance}) with independently scrambled Sobol replicates ({quasi_monte_carlo})."
    ),
    r"Hamiltonian chains": (
        "That proposal was a normal, fitted to the posterior's gradients ({variational}). Where "
        "the two were far apart, chains at powers between them ({path}) were bridged in turn."
    ),
    r"checked surrogate": (
        "The posterior of the other parameters was interpolated, checked against exact "
        "evaluations, and integrated by importance sampling ({importance})."
    ),
    r"importance sampling from": (
        "Independent draws of the proposal were weighted by the ratio of the densities "
        "({importance})."
    ),
    r"Pareto-smoothed": "The largest weights were replaced by a fitted Pareto tail ({pareto}).",
    r", reweighted$": (
        "The points were then reweighted by the ratio of a new prior to the old one, which was "
        "checked to be bounded."
    ),
    r"bridge sampling": (
        "The optimal bridge ({bridge}) joined posterior draws to draws of a fitted proposal."
    ),
    r"Laplace approximation": (
        "Laplace's approximation matches the height and the curvature of the density at each mode "
        "({laplace}; {textbook})."
    ),
    r"refined to": "Components were added where the mixture fell short ({iterated_laplace}).",
    r"adapted .* rule": "The rule was moved and scaled to each mode ({adapted_rule}).",
    r"sparse rule": "Its grid was thinned by Smolyak's construction ({sparse_rule}).",
    r"logistic-midpoint": (
        "The midpoint rule was applied after a logistic map of each unconstrained coordinate "
        "({textbook})."
    ),
    r"adaptive cubature": "SciPy's cubature ({scipy}) divided the regions of largest error.",
    r"thermodynamic integration": (
        "The mean log density ratio was integrated along a path of powers ({path}) by the "
        "corrected trapezoid rule ({corrected_trapezoid}), and the same particles gave a "
        "stepping-stone estimate ({stepping_stones})."
    ),
    r"sequential Monte Carlo": (
        "Independent replicates of particles were reweighted, resampled and moved along a fixed "
        "ladder of temperatures ({smc})."
    ),
    r"variational bound": (
        "A normal on the unconstrained scale was fitted by maximising the evidence lower bound "
        "({variational})."
    ),
    r"expectation propagation": (
        "Each factor of the likelihood was replaced by a normal site that matches its tilted "
        "moments ({propagation})."
    ),
}


def sentences_on(method: str) -> list[str]:
    """Those that apply, in the order of the phrase. A proposal's method follows the main one."""
    found = [(re.search(pattern, method), sentence) for pattern, sentence in SENTENCES.items()]
    return [sentence for _, sentence in sorted((at.end(), s) for at, s in found if at)]
