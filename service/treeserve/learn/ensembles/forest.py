"""A random forest: unpruned trees on bootstrap rows, each split among a few random features."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from treeserve.arrays import Floats
from treeserve.card import Scores
from treeserve.learn.batches import in_batches
from treeserve.learn.ensembles.drawn import DrawnSearch
from treeserve.learn.fitted import Announce, Fitted
from treeserve.learn.frontier import Frontier
from treeserve.learn.grower import grow
from treeserve.learn.options import Options
from treeserve.learn.parallel import each
from treeserve.learn.rules import rules_for
from treeserve.learn.sample import Sample
from treeserve.learn.scores import score_outputs
from treeserve.trees.evaluator import Evaluator
from treeserve.trees.tree import Tree

_ROOM = 12 << 20
"""Bytes for trees that grow side by side."""


def fit_forest(sample: Sample, options: Options, announce: Announce) -> Fitted:
    n_trees = options.trees or 100
    announce(f"Growing {n_trees:,} trees")
    sample = replace(sample, x=sample.by_column)
    n_features = len(sample.schema.features)
    usual = np.sqrt(n_features) if sample.n_classes else n_features / 2
    n_tried = int(np.ceil(options.max_features * n_features if options.max_features else usual))
    batches = in_batches(range(n_trees), len(sample.rows), n_tried, _ROOM)
    trees = tuple(chain(*each(partial(_grow_batch, options, n_tried), sample, batches, options)))
    return Fitted(trees, options, sum(tree.n_leaves for tree in trees))


def out_of_bag_scores(forest: Fitted, sample: Sample) -> Scores | None:
    """Each row is answered by the trees whose bootstrap missed it. `sample` is the forest's."""
    sums, votes = np.zeros((len(sample.y), max(sample.n_classes, 1))), np.zeros(len(sample.y))
    for number, tree in enumerate(forest.trees):
        missed = _draws(sample, forest.options.seed, number) == 0
        sums += Evaluator(sample.schema, [tree]).outputs(sample.x) * missed[:, None]
        votes += missed
    answered = (votes > 0) & (sample.count > 0)
    if not answered.any():
        return None
    outputs = sums[answered] / votes[answered, None]
    return score_outputs(outputs, sample.dataset(answered, sample.count), "out-of-bag answers")


def _grow_batch(
    options: Options, n_tried: int, sample: Sample, numbers: Sequence[int]
) -> list[Tree]:
    bootstraps = (sample.count * _draws(sample, options.seed, number) for number in numbers)
    roots, rules = Frontier.root(*bootstraps), rules_for(options)
    rng = np.random.default_rng([options.seed, numbers[0], 1])
    search = DrawnSearch(sample, rules, roots, n_tried, rng)
    return [grown.tree for grown in grow(sample, rules, search, roots).apart(sample.n_categories)]


def _draws(sample: Sample, seed: int, number: int) -> Floats:
    """How often one tree's bootstrap takes each row."""
    rows, rng = sample.rows, np.random.default_rng([seed, number])
    return np.bincount(rng.choice(rows, len(rows)), minlength=len(sample.y)).astype(np.float64)
