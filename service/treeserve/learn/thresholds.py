"""Where a threshold lies between the two values that it separates."""

import numpy as np

from treeserve.arrays import Floats
from treeserve.learn.sample import Sample
from treeserve.trees.tree import THRESHOLD, Tree

LARGEST = np.finfo(np.float64).max
_DAY = 86_400


def midpoints(low: Floats, high: Floats) -> Floats:
    """Always low <= threshold < high. Where `high` is NaN, every number goes left."""
    middle = low / 2 + high / 2  # halved first, so that it cannot overflow
    # Halfway between 0.1 and 0.2 should read 0.15, not 0.15000000000000002.
    with np.errstate(all="ignore"):
        scale = 10.0 ** (13 - np.floor(np.log10(np.maximum(abs(low), abs(high)))))
        tidy = np.round(middle * scale) / scale
    threshold = np.where(np.isnan(high), LARGEST, low)
    for nicer in (middle, tidy):
        threshold = np.where((low <= nicer) & (nicer < high), nicer, threshold)
    return threshold


def on_midnights(threshold: Floats, low: Floats) -> Floats:
    """For dates: back to the start of the day where that parts the same rows."""
    midnight = threshold - threshold % _DAY
    return np.where(midnight >= low, midnight, threshold)


def lower_to_observed(tree: Tree, sample: Sample) -> None:
    """C4.5's thresholds: the largest training values that are not above the midpoints."""
    is_cut, is_counted = tree.kind == THRESHOLD, sample.count > 0
    for tested in set(tree.feature[is_cut].tolist()):
        rows, own = sample.columns.rows(tested), is_cut & (tree.feature == tested)
        values = sample.x[rows[is_counted[rows]], tested]
        tree.threshold[own] = values[values.searchsorted(tree.threshold[own], "right") - 1]
