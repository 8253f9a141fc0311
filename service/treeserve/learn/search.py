"""Exact split search: every cut of every sorted column."""

from copy import copy
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from treeserve.arrays import Bools, Floats, Ints, Matrix
from treeserve.jit import kernel
from treeserve.learn.candidates import Candidates, choose
from treeserve.learn.categories import score_categories
from treeserve.learn.criteria import Summary
from treeserve.learn.cuts import score_cuts
from treeserve.learn.frontier import Frontier, Move
from treeserve.learn.rules import ONE_EACH, Rules
from treeserve.learn.sample import Sample
from treeserve.learn.sorting import Keys, follow, position_of
from treeserve.learn.subsets import Groups


class Splits(NamedTuple):
    """The test chosen for each node of a frontier."""

    score: Floats
    """Minus infinity at a leaf, where `feature` and `missing` are 0."""
    feature: NDArray[np.int32]
    missing: NDArray[np.int32]
    low: Floats
    """For a number: the largest value that goes left."""
    high: Floats
    """The smallest that goes right; NaN when only missing values do."""
    subset_start: NDArray[np.int64]
    subsets: NDArray[np.uint8]

    @classmethod
    def blank(cls, score: Floats) -> Self:
        n = len(score)
        feature, missing = np.zeros(n, np.int32), np.zeros(n, np.int32)
        no_subsets = np.zeros(n, np.int64), np.empty(0, np.uint8)
        return cls(score, feature, missing, np.zeros(n), np.zeros(n), *no_subsets)

    def with_room(self, n_bits: Ints) -> Self:
        """With zeroed bytes for a subset of so many bits at each node."""
        n_bytes = (n_bits + 7) >> 3
        ends = n_bytes.cumsum()
        return self._replace(subset_start=ends - n_bytes, subsets=np.zeros(ends[-1], np.uint8))


class Search(Protocol):
    """What the grower asks of a split search. An instance belongs to one frontier."""

    def splits(self, frontier: Frontier, summary: Summary, is_open: Bools) -> Splits: ...

    def follow(self, move: Move, is_last: bool) -> Self:
        """The search for the frontier that `move` leads to. The last may reuse this memory."""


class ExactSearch:
    """Keeps every column sorted: line f of `keys` is feature f, for every node."""

    def __init__(self, sample: Sample, rules: Rules, keys: Keys | None = None) -> None:
        self.sample, self.rules = sample, rules
        self.n_categories = sample.n_categories
        self.has_numbers, self.has_categories = not self.n_categories.all(), self.n_categories.any()
        self.keys = sample.columns.keys(sample.count > 0) if keys is None else keys
        self.is_averaged = averaged_features(sample)

    def splits(self, frontier: Frontier, summary: Summary, is_open: Bools) -> Splits:
        found = self.candidates(frontier, summary, self.line_up(frontier, is_open))
        line, score = choose(found, summary, self.rules, self.is_averaged)
        return self.describe(frontier, summary, found, line, score)

    def follow(self, move: Move, is_last: bool) -> Self:
        search = self if is_last else copy(self)
        search.keys = follow(self.keys, move, in_place=is_last)
        return search

    def line_up(self, frontier: Frontier, is_open: Bools) -> Ints:
        """[nodes, lines]: the features to try, as `keys` then holds them; -1 for none."""
        every = np.arange(len(self.keys), dtype=np.int32)
        return np.where(is_open[:, None], every, np.int32(-1))

    def candidates(
        self, frontier: Frontier, summary: Summary, features: Ints, rules: Rules | None = None
    ) -> Candidates:
        found, rules = Candidates.blank(features, summary, self.rules), rules or self.rules
        if self.has_numbers:
            columns, tally = (self.keys, frontier.bounds, self.n_categories), summary.tally
            score_cuts(*columns, summary.rows, tally, rules, np.empty((5, tally.shape[1])), found)
        if self.has_categories:
            no_room = np.empty(0, np.int64), np.empty(0, np.uint8)
            self._score_categories(frontier, summary, found, *no_room)
        return found

    def describe(
        self, frontier: Frontier, summary: Summary, found: Candidates, line: Ints, score: Floats
    ) -> Splits:
        """Spell out the test on each node's chosen line."""
        splits = self.tests(frontier, found, line, score)
        if len(splits.subsets):
            # Searching the winners again is cheaper than keeping every feature's subset.
            found.narrow_to(line, score > -np.inf)
            self._score_categories(frontier, summary, found, splits.subset_start, splits.subsets)
        return splits

    def tests(self, frontier: Frontier, found: Candidates, line: Ints, score: Floats) -> Splits:
        """The chosen lines' tests, with their subsets still empty."""
        splits = Splits.blank(score)
        _read_tests(self.keys, frontier, self.sample.x, found, line, splits)
        if self.has_categories and self.rules.category_test != ONE_EACH:
            return splits.with_room(self.n_categories[splits.feature] * (score > -np.inf))
        return splits

    def _score_categories(
        self, frontier: Frontier, summary: Summary, found: Candidates, start: Ints, subsets: Ints
    ) -> None:
        groups = Groups.blank(self.n_categories.max() + 1, summary.tally.shape[1])
        columns = self.keys, frontier.bounds, self.n_categories
        score_categories(
            *columns, summary.rows, summary.tally, self.rules, groups, found, start, subsets
        )


def averaged_features(sample: Sample) -> Bools:
    """Those that count in C4.5's average gain, which one with a category to a row would drag up."""
    is_modest: Bools = sample.n_categories < 0.3 * sample.count.sum() - 1e-6
    return is_modest | (not is_modest.any())


@kernel
def _read_tests(
    keys: Keys, frontier: Frontier, x: Matrix, found: Candidates, winner: Ints, splits: Splits
) -> None:
    for node, line in enumerate(winner):
        if splits.score[node] == -np.inf:
            continue
        splits.feature[node] = feature = found.feature[node, line]
        splits.missing[node] = found.missing[node, line]
        if found.cut[node, line]:
            at = frontier.bounds[node] + found.cut[node, line]
            splits.low[node] = x[frontier.row[position_of(keys[line, at - 1])], feature]
            splits.high[node] = x[frontier.row[position_of(keys[line, at])], feature]
