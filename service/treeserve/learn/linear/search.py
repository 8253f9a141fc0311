"""Splits that leave the least squared error to a linear fit on each side."""

from typing import Any, NamedTuple

import numpy as np

from treeserve.arrays import Bools, Floats, Ints
from treeserve.intrinsics import aligned, prefetch
from treeserve.jit import inlined, kernel
from treeserve.learn.candidates import Candidates, choose
from treeserve.learn.categories import group_keys, side_for_missing, write_subset
from treeserve.learn.criteria import MASS, Rows, Summary
from treeserve.learn.cuts import heavier_side
from treeserve.learn.frontier import Frontier
from treeserve.learn.linear.design import MOST_INPUTS, Inputs, design
from treeserve.learn.linear.squares import add_outer, n_varying, squared_error, sum_nodes
from treeserve.learn.rules import SLACK, Rules
from treeserve.learn.sample import Sample
from treeserve.learn.search import ExactSearch, Splits
from treeserve.learn.sorting import MISSING_RANK, Keys, position_of, rank_of
from treeserve.learn.subsets import Groups, sort_by_mean

N_CUTS = 16
"""Tried on each feature, evenly spaced among the rows. The winner's best is then homed in on."""


class _Fits(NamedTuple):
    design: Floats
    sums: Floats
    """[nodes, size, size]"""
    spare: Floats
    """[2, size, size]"""
    queue: Keys
    """One node's keys, in the order in which they cross to the left."""
    least: float
    homes_in: bool


class LinearSearch(ExactSearch):
    def __init__(self, sample: Sample, rules: Rules, inputs: Inputs) -> None:
        super().__init__(sample, rules)
        self._inputs = inputs

    def splits(self, frontier: Frontier, summary: Summary, is_open: Bools) -> Splits:
        rows = design(self.sample, self._inputs, frontier).rows
        size, nodes = rows.shape[1], np.arange(len(is_open))
        sums, spare = np.zeros((len(nodes), size, size)), aligned(2, size, size)
        sum_nodes(rows, frontier.bounds, sums)
        queue = np.empty(len(rows), np.uint64)
        fits = _Fits(rows, sums, spare, queue, self.rules.min_leaf - SLACK, homes_in=False)
        groups = Groups.blank(self.n_categories.max() + 1, summary.tally.shape[1])
        found = Candidates.blank(self._promising(frontier, summary, is_open), summary, self.rules)
        given = self.keys, frontier.bounds, self.n_categories, summary.rows, groups, found

        _score(*given, fits, np.empty(0, np.int64), np.empty(0, np.uint8))
        line, score = choose(found, summary, self.rules, self.is_averaged)
        is_split = score > -np.inf
        found.narrow_to(line, is_split)
        room = self.tests(frontier, found, line, score)
        _score(*given, fits._replace(homes_in=True), room.subset_start, room.subsets)

        score = np.where(is_split, found.gain[nodes, line] / summary.tally[:, MASS], score)
        return self.tests(frontier, found, line, score)._replace(subsets=room.subsets)

    def _promising(self, frontier: Frontier, summary: Summary, is_open: Bools) -> Ints:
        """In a wide table, only the features on which plain means would split best."""
        features = self.line_up(frontier, is_open)
        if features.shape[1] > MOST_INPUTS:
            every_feature = self.rules._replace(by_ratio=True)
            gain = self.candidates(frontier, summary, features, every_feature).gain
            place = np.argsort(np.argsort(-gain, axis=1, kind="stable"), axis=1)
            features[place >= MOST_INPUTS] = -1
        return features


@kernel
def _score(
    keys: Keys,
    bounds: Ints,
    n_categories: Ints,
    rows: Rows,
    groups: Groups,
    found: Candidates,
    fits: _Fits,
    subset_start: Ints,
    subsets: Ints,
) -> None:
    for node in range(len(fits.sums)):
        sums, tolerance = fits.sums[node], found.tolerance[node]
        unsplit = squared_error(sums, sums, False, fits.spare[1])
        if unsplit <= tolerance:
            continue
        by_luck = _by_luck(unsplit, n_varying(sums), sums[0, 0])
        for feature in range(len(keys)):
            own = keys[feature, bounds[node] : bounds[node + 1]]
            if found.feature[node, feature] < 0 or rank_of(own[0]) == rank_of(own[-1]):
                continue
            if n_categories[feature]:
                error, n = _split_categories(own, rows, groups, sums, fits, tolerance)
                found.missing[node, feature] = side_for_missing(groups, n)
                if len(subsets):
                    write_subset(groups, n, n_categories[feature], subsets[subset_start[node] :])
            else:
                error, cut, missing = _split_numbers(own, rows, sums, fits, tolerance)
                found.cut[node, feature], found.missing[node, feature] = cut, missing
            if unsplit - error > by_luck:
                found.gain[node, feature] = unsplit - error


@inlined
def _by_luck(error: Any, n_coefficients: int, n_rows: Any) -> Any:
    """What the best of many second fits might explain of pure noise. A split must gain more.

    One fit explains a chi-squared amount; this is three standard deviations above its mean.
    """
    noise = error / max(n_rows - n_coefficients, 1.0)
    return noise * (n_coefficients + 3 * np.sqrt(2 * n_coefficients))


@inlined
def _split_numbers(
    keys: Keys, rows: Rows, sums: Floats, fits: _Fits, tolerance: Any
) -> tuple[Any, int, int]:
    """The least error, how many known values then go left, and the missing values' branch."""
    n_gaps, least, queue = 0, fits.least, fits.queue[: len(keys)]
    while rank_of(keys[len(keys) - 1 - n_gaps]) == MISSING_RANK:
        n_gaps += 1
    known, gaps = _count(keys[: len(keys) - n_gaps], rows), _count(keys[len(keys) - n_gaps :], rows)
    # Gaps do not count towards a side's size: among them a fit can absorb any one known value.
    error, cut, left_mass = _best_cut(keys, least, known - least, rows, sums, fits, tolerance)
    if not n_gaps:
        return error, cut, heavier_side(left_mass, sums[0, 0])
    if min(known, gaps) >= least:  # the gaps alone, against all the rest
        apart, at_gaps, _ = _best_cut(keys, known, known, rows, sums, fits, tolerance)
        if apart < error - tolerance:
            error, cut = apart, at_gaps
    for at in range(len(keys)):
        queue[at] = keys[at - n_gaps]  # the missing values first
    low, high = gaps + least, gaps + known - least
    other_error, other_cut, _ = _best_cut(queue, low, high, rows, sums, fits, tolerance)
    if other_error < error - tolerance:
        return other_error, other_cut - n_gaps, 0
    return error, cut, 1


@inlined
def _split_categories(
    keys: Keys, rows: Rows, groups: Groups, sums: Floats, fits: _Fits, tolerance: Any
) -> tuple[Any, int]:
    """Cut the categories in order of mean. Returns the least error and the number of groups."""
    n, at = group_keys(keys, rows, groups), 0
    sort_by_mean(groups, n, 0)
    for group in groups.order[:n]:
        for key in keys[groups.start[group] : groups.start[group + 1]]:
            fits.queue[at] = key
            at += 1
    low, high = fits.least, _count(keys, rows) - fits.least
    error, cut, _ = _best_cut(fits.queue[:at], low, high, rows, sums, fits, tolerance)
    groups.whole[MASS] = sums[0, 0]
    for group in groups.order[:n]:
        groups.goes_left[group] = cut > 0
        cut -= groups.start[group + 1] - groups.start[group]
    return error, n


@kernel
def _best_cut(
    queue: Keys, low: Any, high: Any, rows: Rows, sums: Floats, fits: _Fits, tolerance: Any
) -> tuple[Any, int, Any]:
    """The least error over the cuts tried, that cut, and the count to its left.

    That count lies from `low` to `high`. Cuts are spaced by count, not by key, so that a weight
    still equals so many copies.
    """
    left, work = fits.spare[0], fits.spare[1]
    n_cuts = min(N_CUTS, max(_count(queue, rows) // 16, 8))
    error, cut, n_left = np.inf, 0, 0.0
    while True:
        step = (high - low) // n_cuts
        left[:], count, due = 0.0, 0.0, low
        for at in range(1, len(queue)):
            count += rows.counts[position_of(queue[at - 1])]
            if count > high:
                break
            _add_row(left, fits.design, queue, at - 1)
            if count >= due and rank_of(queue[at]) != rank_of(queue[at - 1]):
                both = squared_error(sums, left, False, work) + squared_error(
                    sums, left, True, work
                )
                if both < error - tolerance:
                    error, cut, n_left = both, at, count
                due = count + step
        if step <= 0 or not (fits.homes_in and cut):
            return error, cut, n_left
        low, high = max(low, n_left - step), min(high, n_left + step)


@inlined
def _count(keys: Keys, rows: Rows) -> Any:
    total = 0.0
    for key in keys:
        total += rows.counts[position_of(key)]
    return total


@inlined
def _add_row(sums: Floats, design: Floats, queue: Keys, at: int) -> None:
    soon = np.int64(position_of(queue[min(at + 6, len(queue) - 1)])) * len(sums)
    for cell in range(soon, soon + len(sums) + 1, 8):  # the rows come in no order
        prefetch(design, cell)
    add_outer(sums, design[position_of(queue[at])])
