"""Several trees of one table as the roots of one frontier, to share the growth loop's Python."""

from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

import numpy as np

from treeserve.learn.frontier import Frontier
from treeserve.learn.grower import grow
from treeserve.learn.grown import Grown
from treeserve.learn.rules import Rules
from treeserve.learn.sample import Sample
from treeserve.learn.search import ExactSearch, averaged_features
from treeserve.learn.thresholds import lower_to_observed

Item = TypeVar("Item")

_MOST_TREES_IN_A_BATCH = 25


def grow_each(samples: Sequence[Sample], rules: Rules) -> list[Grown]:
    """The exact tree of each of some samples of one table, grown side by side where they can be."""
    groups = groupby(samples, lambda sample: averaged_features(sample).tolist())
    growns = [grown for _, alike in groups for grown in _side_by_side(list(alike), rules)]
    if rules.is_c45:
        for grown, sample in zip(growns, samples, strict=True):
            lower_to_observed(grown.tree, sample)
    return growns


def in_batches(
    trees: Sequence[Item], n_rows: int, n_columns: int, room: int
) -> list[Sequence[Item]]:
    """As many trees at a time as can grow side by side in `room` bytes, and at least one."""
    per_tree = n_rows * (8 * n_columns + 64)  # a row's keys, and what a level holds beside them
    size = int(np.clip(room // per_tree, 1, _MOST_TREES_IN_A_BATCH))
    return [trees[first : first + size] for first in range(0, len(trees), size)]


def _side_by_side(samples: list[Sample], rules: Rules) -> list[Grown]:
    first = samples[0]
    if len(samples) == 1:
        return [grow(first, rules)]
    roots = Frontier.root(*(sample.count for sample in samples))
    starts = zip(samples, roots.bounds.tolist(), strict=False)
    keys = np.hstack([first.columns.keys(sample.count > 0) + start for sample, start in starts])
    return grow(first, rules, ExactSearch(first, rules, keys), roots).apart(first.n_categories)
