"""Where the latents' Hessian is not zero."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from integrand.records import Array

# Each entry of the Hessian is held about ten times over, in values, indices and derivatives.
MOST_ENTRIES = 30_000_000
# A dense Hessian of this order takes seconds to factorise, and its derivative gigabytes.
MOST_DENSE = 4000
# A product rule over more dimensions than this has too many nodes.
LARGEST_BLOCK = 4
# Below this order, or above this share of entries, LAPACK beats a sparse factorisation.
SMALL_ORDER = 100
DENSE_SHARE = 0.25


class TooDense(Exception):  # noqa: N818
    """The next array would not fit. `marginalize` turns this into a `ModelError`."""


class Layout:
    """The upper triangle of a symmetric pattern, by columns, and its independent blocks."""

    def __init__(self, pattern: Any) -> None:
        self.size = pattern.shape[0]
        whole = pattern + sparse.eye_array(self.size, dtype=bool, format="csr")
        upper = sparse.triu(whole, format="csc")
        upper.sort_indices()
        self.rows, self.starts = upper.indices.astype(np.int64), upper.indptr.astype(np.int64)
        self.columns = np.repeat(np.arange(self.size), np.diff(self.starts))
        self.diagonal = self.starts[1:] - 1
        self.block = csgraph.connected_components(upper, directed=False)[1]
        self.has_small_blocks = bool(np.bincount(self.block).max() <= LARGEST_BLOCK)
        is_dense = self.size <= SMALL_ORDER or whole.nnz > DENSE_SHARE * self.size**2
        self.is_sparse = not (self.has_small_blocks or is_dense)
        if not self.has_small_blocks:
            self.block[:] = 0

    @classmethod
    def dense(cls, size: int) -> Layout:
        if size > MOST_DENSE:
            raise TooDense
        return cls(sparse.csr_array(np.ones((size, size), bool)))

    @cached_property
    def place(self) -> Array:
        """Each latent's position in its block."""
        order, sizes = np.argsort(self.block, kind="stable"), np.bincount(self.block)
        place = np.empty(self.size, int)
        place[order] = np.arange(self.size) - np.repeat(sizes.cumsum() - sizes, sizes)
        return place

    @cached_property
    def is_filled(self) -> Array:
        """Which places (blocks, width) hold a latent. The rest pad the smaller blocks."""
        sizes = np.bincount(self.block)
        return np.arange(sizes.max()) < sizes[:, None]

    @cached_property
    def multiplicity(self) -> Array:
        """How often each entry occurs in the whole matrix."""
        return np.where(self.rows == self.columns, 1.0, 2.0)

    def find(self, first: Array, second: Array) -> Array:
        """The index of the entry for each pair of latents."""
        wanted = np.maximum(first, second) * self.size + np.minimum(first, second)
        return np.searchsorted(self.columns * self.size + self.rows, wanted)

    def matrix(self, values: Array) -> Any:
        """The upper triangle with these entries."""
        return sparse.csc_matrix((values, *self._narrow), shape=(self.size, self.size))

    def product(self, values: Array) -> Callable[[Array], Array]:
        """Multiplication of a vector, or of columns, by the symmetric matrix with these entries."""
        upper = self.matrix(values * self.multiplicity / 2)
        lower = upper.T
        return lambda vectors: upper @ vectors + lower @ vectors

    @cached_property
    def _narrow(self) -> tuple[Array, Array]:
        """The indices as SciPy keeps them, which it would otherwise convert for each matrix."""
        return self.rows.astype(np.int32), self.starts.astype(np.int32)
