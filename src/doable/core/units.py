"""The sampling design of some rows, and the covariance of sums under it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doable.core.arrays import Floats, Ints
from doable.core.completions import Completions, ImputedSums


@dataclass(eq=False)
class Units:
    """The units of a sample: row i stands for `counts[i]` of them, each of weight `weights[i]`.

    The sampling units are the `clusters` if there are any, and otherwise the units themselves. They are drawn
    independently within `strata`, and no cluster spans two strata. `second_clusters` cross the first ones.
    All three are numbered from 0. If the rows are a subgroup of the sample, `stratum_sizes` counts the
    sampling units that each stratum has in the whole of it. Rows that are `completions` of incomplete ones
    bring the uncertainty of their gaps.
    """

    counts: Floats
    weights: Floats
    clusters: Ints | None = None
    second_clusters: Ints | None = None
    strata: Ints | None = None
    stratum_sizes: Floats | None = None
    completions: Completions | None = None

    @cached_property
    def imputed(self) -> ImputedSums | None:
        """The means to sum over the completions, if there are any."""
        return ImputedSums(self.completions, self.counts, self.weights) if self.completions else None

    def covariance(self, scores: Floats) -> Floats:
        """Give the covariance of some weighted sums over the units, each with a row of centred `scores`."""
        if (imputed := self.imputed) is None:
            return self._by_design(scores)
        by_design = self._by_design(imputed.of_sources(scores))
        return np.asarray(by_design + imputed.within(scores, self.clusters) + imputed.between(scores))

    def _by_design(self, scores: Floats) -> Floats:
        weighted = scores * self.weights
        if self.clusters is None:
            if self.strata is None:
                return np.asarray((weighted * self.counts) @ weighted.T)
            return self._stratified(weighted, self.counts, self.strata)
        totals = weighted * self.counts
        if self.strata is None:
            first = _clustered(totals, self.clusters)
        else:
            present, strata = self._strata_of_clusters
            first = self._stratified(group_sums(totals, self.clusters)[:, present], np.ones(len(strata)), strata)
        return first if self.second_clusters is None else self._two_way(totals, first)

    def squared_totals(self, scores: Floats, clusters: Ints) -> Floats:
        """Give each cluster's term in the one-way variance of a weighted sum, for either of the clusterings."""
        totals = (scores * self.weights * self.counts)[None]
        if self.strata is None or clusters is not self.clusters:
            count = _count(clusters)
            return np.asarray(group_sums(self._within_strata(totals), clusters)[0] ** 2 * count / max(count - 1, 1))
        (present, strata), squares = self._strata_of_clusters, np.zeros(clusters.max() + 1)
        sums = group_sums(totals, clusters)[:, present]
        means, correction, _ = self._stratum_means(sums, strata)
        squares[present] = (sums - means[:, strata])[0] ** 2 * correction[strata]
        return squares

    @cached_property
    def groups(self) -> float:
        """The number of sampling units; with two clusterings, that of the coarser."""
        clusterings = [clusters for clusters in (self.clusters, self.second_clusters) if clusters is not None]
        return float(min(map(_count, clusterings)) if clusterings else self.counts.sum())

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Student's degrees of freedom: the clusters less the strata, or infinity without clusters."""
        if self.clusters is None:
            return np.inf
        if self.strata is None:
            return max(self.groups - 1, 1)
        return max(min(self.stratified_degrees_of_freedom, self.groups - 1), 1)

    @cached_property
    def stratified_degrees_of_freedom(self) -> float:
        """The sampling units less the strata."""
        sizes = self.sampling_units_by_stratum
        # Strata with a single cluster are all centred on the grand mean, so together they cost one degree.
        return float(sizes.sum() - np.count_nonzero(sizes > 1) - (sizes == 1).any())

    @cached_property
    def sampling_units_by_stratum(self) -> Floats:
        """How many sampling units each stratum has among these rows."""
        assert self.strata is not None
        if self.clusters is None:
            return np.bincount(self.strata, self.counts)
        return np.bincount(self._strata_of_clusters[1]).astype(float)

    @cached_property
    def _strata_of_clusters(self) -> tuple[Ints, Ints]:
        """The clusters that have rows, and the stratum of each."""
        assert self.clusters is not None and self.strata is not None
        present, first_rows = np.unique(self.clusters, return_index=True)
        return present, self.strata[first_rows]

    def _stratified(self, totals: Floats, counts: Floats, strata: Ints) -> Floats:
        """Sum n/(n-1) times the squares of the sampling units' `totals` about the mean of their stratum of n.

        Sampling units outside a subgroup count with a total of zero. A stratum with a single one is centred on
        the grand mean, zero, which errs on the side of a wide interval.
        """
        means, correction, absent = self._stratum_means(totals * counts, strata)
        centred = totals - means[:, strata]
        inside = (centred * counts * correction[strata]) @ centred.T
        outside = (means * absent * correction) @ means.T
        return np.asarray(inside + outside)

    def _stratum_means(self, totals: Floats, strata: Ints) -> tuple[Floats, Floats, Floats]:
        """Give each stratum's mean total, its n/(n-1), and how many of its sampling units these rows lack."""
        present = self.sampling_units_by_stratum
        sizes = present if self.stratum_sizes is None else np.maximum(present, self.stratum_sizes[: len(present)])
        several = sizes >= 2
        means = group_sums(totals, strata) * np.divide(1, sizes, out=np.zeros(len(sizes)), where=several)
        return means, np.divide(sizes, sizes - 1, out=np.ones(len(sizes)), where=several), sizes - present

    def _within_strata(self, totals: Floats) -> Floats:
        """Take from the rows' totals their share of their stratum's, if it has several sampling units."""
        if self.strata is None:
            return totals
        mass = self.counts * self.weights
        stratum_mass = np.bincount(self.strata, mass)[self.strata]
        share = np.divide(mass, stratum_mass, out=np.zeros(len(mass)), where=stratum_mass > 0)
        several = self.sampling_units_by_stratum[self.strata] >= 2
        return np.asarray(totals - group_sums(totals, self.strata)[:, self.strata] * share * several)

    def _two_way(self, totals: Floats, first: Floats) -> Floats:
        """Add the second clustering's covariance, less that of the intersections (Cameron, Gelbach & Miller 2011).

        The difference can be negative or near zero by chance. So along each eigenvector it is raised to the
        larger one-way variance, which also keeps it positive semi-definite.
        """
        assert self.clusters is not None and self.second_clusters is not None
        totals = self._within_strata(totals)
        pairs = self.clusters * (self.second_clusters.max() + 1) + self.second_clusters
        second = _clustered(totals, self.second_clusters)
        both = first + second - _clustered(totals, np.unique(pairs, return_inverse=True)[1])
        if not np.isfinite(both).all():
            return np.asarray(both)
        spread = np.sqrt(np.diag(first + second))
        spread[spread == 0] = 1
        scale = np.outer(spread, spread)  # so that the units of measurement do not choose the eigenvectors
        variances, axes = np.linalg.eigh(both / scale)
        for one_way in (first, second):
            variances = np.maximum(variances, np.diag(axes.T @ (one_way / scale) @ axes))
        return np.asarray((axes * variances) @ axes.T * scale)


def group_sums(rows: Floats, groups: Ints) -> Floats:
    """Add up each of some lines within groups that are numbered from 0."""
    return np.array([np.bincount(groups, row) for row in rows]).reshape(len(rows), groups.max() + 1)


def _count(clusters: Ints) -> int:
    return int(np.count_nonzero(np.bincount(clusters)))


def _clustered(totals: Floats, clusters: Ints) -> Floats:
    """Give the cluster-robust covariance, with the usual factor G/(G-1)."""
    sums, count = group_sums(totals, clusters), _count(clusters)
    return np.asarray(sums @ sums.T * (count / max(count - 1, 1)))
