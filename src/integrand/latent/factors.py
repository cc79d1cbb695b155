"""Cholesky factors of the latents' precision: in small blocks, dense, or sparse."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg, spilu

from integrand.adapters.extras import require
from integrand.latent.layout import Layout, TooDense
from integrand.records import Array

# A pivot this small beside its diagonal entry is rounding error, and the matrix is singular.
SMALLEST_PIVOT = 1e-11
# The factor, its copy and its inverse take about 60 bytes an entry.
MOST_FILL = 60_000_000
# An old factor is worth reusing if a new one costs as much as this many solves with it.
LEAST_SOLVES = 6


class Factor(ABC):
    """Holds the latest precision H that `update` was given, as a root C with C C' = inverse(H)."""

    log_determinant: float
    cost_in_solves = 0  # of an update
    _is_definite = False

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    @abstractmethod
    def update(self, precision: Array) -> bool:
        """Factorise the matrix with these entries, and say whether it is positive definite."""

    @abstractmethod
    def spread(self, standard: Array) -> Array:
        """C x for each row x. Standard normal rows get the covariance inverse(H)."""

    @abstractmethod
    def solve_rows(self, vectors: Array) -> Array:
        """inverse(H) g for each row g."""

    @abstractmethod
    def covariance(self) -> Array:
        """The entries of inverse(H) that the layout lists."""

    def solve(self, vector: Array) -> Array:
        return self.solve_rows(vector[None])[0]

    @property
    def is_reusable(self) -> bool:
        return self._is_definite and self.cost_in_solves >= LEAST_SOLVES

    def forget(self) -> None:
        self._is_definite = False

    def solve_nearby(self, precision: Array, vector: Array, exactness: float) -> Array | None:
        """Solve with another precision by conjugate gradients. None if an update is cheaper."""
        times, inverse = (
            LinearOperator((len(vector),) * 2, function, dtype=float)
            for function in (self.layout.product(precision), self.solve)
        )
        found, failed = cg(times, vector, rtol=exactness, maxiter=self.cost_in_solves, M=inverse)
        return None if failed else found

    def _accept(self, pivots: Array, diagonal: Array) -> bool:
        self._is_definite = bool(np.all((pivots > SMALLEST_PIVOT * diagonal) & (pivots > 0)))
        if self._is_definite:
            self.log_determinant = float(np.log(pivots).sum())
        return self._is_definite


class BlockFactor(Factor):
    """Independent dense blocks, padded to one width. A dense matrix is a single block."""

    root: Array  # (blocks, width, width), upper triangular

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.width = layout.is_filled.shape[1]
        place = layout.place
        self._entries = layout.block[layout.rows], place[layout.columns], place[layout.rows]

    def update(self, precision: Array) -> bool:
        if self.width == 1:
            self.root = np.abs(precision[:, None, None]) ** -0.5
            return self._accept(precision, precision)
        blocks = np.eye(self.width) * ~self.layout.is_filled[:, None].repeat(self.width, 1)
        blocks[self._entries] = precision
        try:
            lower = np.linalg.cholesky(blocks)
        except np.linalg.LinAlgError:
            return False
        if not self._accept(lower.diagonal(0, 1, 2) ** 2, blocks.diagonal(0, 1, 2)):
            return False
        if len(lower) == 1:
            self.root = linalg.lapack.dtrtri(lower[0].T)[0][None]
        else:
            self.root = np.linalg.inv(lower.mT)
        return True

    def spread(self, standard: Array) -> Array:
        return self._times(self.root, standard)

    def solve_rows(self, vectors: Array) -> Array:
        return self.spread(self._times(self.root.mT, vectors))

    def covariance(self) -> Array:
        return self.entries_of(np.eye(self.width))

    def entries_of(self, middle: Array) -> Array:
        """The listed entries of C M C', for symmetric blocks M."""
        if self.width == 1:
            return (self.root**2 * middle).ravel()
        return (self.root @ middle @ self.root.mT)[self._entries]

    def in_blocks(self, vectors: Array) -> Array:
        """Rows (m, size) as (blocks, width, m)."""
        if self.width == 1:
            return vectors.T[:, None]
        blocks = np.zeros((*self.layout.is_filled.shape, len(vectors)))
        blocks[self.layout.block, self.layout.place] = vectors.T
        return blocks

    def _times(self, matrices: Array, vectors: Array) -> Array:
        if self.width == 1:
            return vectors * matrices.ravel()
        if len(matrices) == 1:
            return vectors @ matrices[0].T
        return (matrices @ self.in_blocks(vectors))[self.layout.block, self.layout.place].T


class SparseFactor(Factor):
    """QDLDL's L D L' under a minimum degree ordering, which is found once."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        require("numba")
        from integrand.latent import loops

        self._loops, self._matrix = loops, layout.matrix(np.ones(len(layout.rows)))
        self._matrix.data[layout.diagonal] = layout.size  # Dominant, so that any ordering works.
        self._refuse_fill()
        self._solver = require("qdldl").Solver(self._matrix, upper=True)
        lower, _, self._order = self._solver.factors()
        self._rank = np.argsort(self._order)
        self._starts, self._rows = lower.indptr, lower.indices
        counts = np.diff(self._starts).astype(float)
        self._longest = int(counts.max())
        self.cost_in_solves = int(counts @ counts / (3 * (counts.sum() + len(layout.rows))))

    def update(self, precision: Array) -> bool:
        self._matrix.data[:] = precision
        self._solver.update(self._matrix, upper=True)
        self._lower, self._pivots, _ = self._solver.factors()
        return self._accept(self._pivots, precision[self.layout.diagonal][self._order])

    def spread(self, standard: Array) -> Array:
        # These have the covariance H, which a solve turns into its inverse.
        scaled = standard * np.sqrt(self._pivots)
        return self.solve_rows((scaled + (self._lower @ scaled.T).T).take(self._rank, 1))

    def solve_rows(self, vectors: Array) -> Array:
        return np.array([self.solve(vector) for vector in np.ascontiguousarray(vectors)])

    def solve(self, vector: Array) -> Array:
        return self._solver.solve(vector)

    def covariance(self) -> Array:
        diagonal, below = 1 / self._pivots, np.empty(len(self._rows))
        work = np.zeros(self.layout.size, np.uint32), np.empty((self._longest + 4,) * 2)
        lower = self._starts, self._rows, self._lower.data
        self._loops.invert_on_pattern(*lower, diagonal, below, *work)
        return np.concatenate([diagonal, below])[self._positions]

    @cached_property
    def _positions(self) -> Array:
        """Where each entry of the layout is, among the diagonal and then the entries of L."""
        size = self.layout.size
        low, high = np.sort(self._rank[[self.layout.rows, self.layout.columns]], axis=0)
        keys = np.repeat(np.arange(size) * size, np.diff(self._starts)) + self._rows
        return np.where(low == high, low, size + np.searchsorted(keys, low * size + high))

    def _refuse_fill(self) -> None:
        """Count the factor's entries before QDLDL allocates them."""
        layout = self.layout
        envelope = np.arange(layout.size) - layout.rows[layout.starts[:-1]]
        if envelope.sum() <= MOST_FILL:
            return
        # An incomplete factor that drops everything is SciPy's way to a minimum degree ordering.
        whole = (self._matrix + self._matrix.T).tocsc()
        rank = spilu(whole, drop_tol=1, fill_factor=1, permc_spec="MMD_AT_PLUS_A").perm_c
        order = np.argsort(rank)
        upper = sparse.triu(whole[order][:, order], format="csc")
        parent, seen = np.full((2, layout.size), -1)
        if self._loops.count_fill(upper.indptr, upper.indices, parent, seen, MOST_FILL) > MOST_FILL:
            raise TooDense


def factor_for(layout: Layout) -> Factor:
    return SparseFactor(layout) if layout.is_sparse else BlockFactor(layout)
