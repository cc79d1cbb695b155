"""The papers that a report may cite."""

from __future__ import annotations

from typing import NamedTuple


class Paper(NamedTuple):
    authors: tuple[str, ...]  # each as "Surname, I."
    year: int
    title: str
    source: str

    @property
    def citation(self) -> str:
        names = [author.split(",")[0] for author in self.authors]
        return f"{' and '.join(names) if len(names) < 3 else names[0] + ' et al.'} {self.year}"

    @property
    def entry(self) -> str:
        return f"{', '.join(self.authors)} ({self.year}). {self.title}. {self.source}."


def _paper(authors: str, year: int, title: str, source: str) -> Paper:
    return Paper(tuple(authors.split("; ")), year, title, source)


PAPERS = {
    "adapted_rule": _paper(
        "Naylor, J. C.; Smith, A. F. M.",
        1982,
        "Applications of a method for the efficient computation of posterior distributions",
        "Applied Statistics 31, 214",
    ),
    "bridge": _paper(
        "Meng, X.-L.; Wong, W. H.",
        1996,
        "Simulating ratios of normalizing constants via a simple identity: a theoretical "
        "exploration",
        "Statistica Sinica 6, 831",
    ),
    "corrected_trapezoid": _paper(
        "Friel, N.; Hurn, M.; Wyse, J.",
        2014,
        "Improving power posterior estimation of statistical evidence",
        "Statistics and Computing 24, 709",
    ),
    "importance": _paper(
        "Geweke, J.",
        1989,
        "Bayesian inference in econometric models using Monte Carlo integration",
        "Econometrica 57, 1317",
    ),
    "iterated_laplace": _paper(
        "Bornkamp, B.",
        2011,
        "Approximating probability densities by iterated Laplace approximations",
        "Journal of Computational and Graphical Statistics 20, 656",
    ),
    "laplace": _paper(
        "Tierney, L.; Kadane, J. B.",
        1986,
        "Accurate approximations for posterior moments and marginal densities",
        "Journal of the American Statistical Association 81, 82",
    ),
    "nested_laplace": _paper(
        "Rue, H.; Martino, S.; Chopin, N.",
        2009,
        "Approximate Bayesian inference for latent Gaussian models by using integrated nested "
        "Laplace approximations",
        "Journal of the Royal Statistical Society B 71, 319",
    ),
    "pareto": _paper(
        "Vehtari, A.; Simpson, D.; Gelman, A.; Yao, Y.; Gabry, J.",
        2024,
        "Pareto smoothed importance sampling",
        "Journal of Machine Learning Research 25(72), 1",
    ),
    "path": _paper(
        "Gelman, A.; Meng, X.-L.",
        1998,
        "Simulating normalizing constants: from importance sampling to bridge sampling to path "
        "sampling",
        "Statistical Science 13, 163",
    ),
    "propagation": _paper(
        "Minka, T. P.",
        2001,
        "Expectation propagation for approximate Bayesian inference",
        "Uncertainty in Artificial Intelligence 17, 362",
    ),
    "quasi_monte_carlo": _paper(
        "L'Ecuyer, P.",
        2018,
        "Randomized quasi-Monte Carlo: an introduction for practitioners",
        "Monte Carlo and Quasi-Monte Carlo Methods (MCQMC 2016), Springer, 29",
    ),
    "scipy": _paper(
        "Virtanen, P.; Gommers, R.; Oliphant, T. E.; et al.",
        2020,
        "SciPy 1.0: fundamental algorithms for scientific computing in Python",
        "Nature Methods 17, 261",
    ),
    "smc": _paper(
        "Del Moral, P.; Doucet, A.; Jasra, A.",
        2006,
        "Sequential Monte Carlo samplers",
        "Journal of the Royal Statistical Society B 68, 411",
    ),
    "sparse_rule": _paper(
        "Heiss, F.; Winschel, V.",
        2008,
        "Likelihood approximation by numerical integration on sparse grids",
        "Journal of Econometrics 144, 62",
    ),
    "stepping_stones": _paper(
        "Xie, W.; Lewis, P. O.; Fan, Y.; Kuo, L.; Chen, M.-H.",
        2011,
        "Improving marginal likelihood estimation for Bayesian phylogenetic model selection",
        "Systematic Biology 60, 150",
    ),
    "textbook": _paper(
        "Gelman, A.; Carlin, J. B.; Stern, H. S.; Dunson, D. B.; Vehtari, A.; Rubin, D. B.",
        2013,
        "Bayesian Data Analysis",
        "Third edition, CRC Press",
    ),
    "variational": _paper(
        "Kucukelbir, A.; Tran, D.; Ranganath, R.; Gelman, A.; Blei, D. M.",
        2017,
        "Automatic differentiation variational inference",
        "Journal of Machine Learning Research 18(14), 1",
    ),
}
