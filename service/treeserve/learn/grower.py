"""The one growth loop. It splits a whole frontier of nodes at each step."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from treeserve.arrays import Bools, Floats, Ints
from treeserve.learn.criteria import COUNT, MASS, Summary, summarise
from treeserve.learn.frontier import Frontier, Move, divide
from treeserve.learn.grown import Grown
from treeserve.learn.rules import ONE_EACH, SLACK, Rules
from treeserve.learn.sample import Sample
from treeserve.learn.search import ExactSearch, Search, Splits
from treeserve.learn.thresholds import midpoints, on_midnights
from treeserve.trees.tree import LEAF, MULTIWAY, SUBSET, THRESHOLD, Tree, joined


class _Piece(NamedTuple):
    """A frontier's nodes, which are numbered from `first_node`. Thresholds are still `low`."""

    first_node: int
    grown: Grown
    high: Floats


class _Fork(NamedTuple):
    """A split frontier whose children are still to grow."""

    batches: Generator[tuple[Frontier, Move]]
    search: Search
    next_node: int
    end_node: int
    depth: int


def grow(
    sample: Sample, rules: Rules, search: Search | None = None, roots: Frontier | None = None
) -> Grown:
    """Several `roots` share the loop's overhead. `Grown.apart` then parts their trees."""
    frontier, move = roots or Frontier.root(sample.count), None
    most_rows = max(2 * len(frontier.row), 1 << 15)
    search = search or ExactSearch(sample, rules)
    n_categories = sample.n_categories
    emphasis = sample.emphasis if (sample.emphasis != 1).any() else np.empty(0)
    pieces: list[_Piece] = []
    forks: list[_Fork] = []
    first_node, n_nodes, depth, is_last = 0, len(frontier.bounds) - 1, 0, True
    while True:
        summary = summarise(frontier, sample.y, emphasis, sample.n_classes, rules.criterion)
        is_open = _may_split(summary, rules, depth)
        if is_open.any():
            search = search if move is None else search.follow(move, is_last)
            splits = search.splits(frontier, summary, is_open)
        else:
            splits = Splits.blank(np.full(len(is_open), -np.inf))
        tree = _nodes(splits, summary, n_categories, rules, n_nodes)
        grown = Grown(tree, summary.tally[:, MASS], summary.impurity, splits.score)
        pieces.append(_Piece(first_node, grown, splits.high))
        if n_children := int(tree.n_children.sum()):
            batches = divide(frontier, tree, sample.x, most_rows)
            forks.append(_Fork(batches, search, n_nodes, n_nodes + n_children, depth + 1))
            n_nodes += n_children
        del summary, move  # each level's arrays of rows go before the next level's come
        if not forks:
            return _join(pieces, sample)

        fork = forks.pop()
        (frontier, move), search = next(fork.batches), fork.search
        first_node, depth = fork.next_node, fork.depth
        next_node = first_node + len(frontier.bounds) - 1
        if is_last := next_node == fork.end_node:
            fork.batches.close()
        else:
            forks.append(fork._replace(next_node=next_node))


def _may_split(summary: Summary, rules: Rules, depth: int) -> Bools:
    impurity, tally = summary.impurity, summary.tally
    is_impure = (impurity > 0) & (impurity >= rules.min_impurity * tally[:, MASS])
    return is_impure & (tally[:, COUNT] >= rules.min_split - SLACK) & (depth < rules.max_depth)


def _nodes(
    splits: Splits, summary: Summary, n_categories: Ints, rules: Rules, first_child: int
) -> Tree:
    is_split, size = splits.score > -np.inf, n_categories[splits.feature]
    on_category = MULTIWAY if rules.category_test == ONE_EACH else SUBSET
    kind = (np.where(size, on_category, THRESHOLD) * is_split).astype(np.uint8)
    n_children = (np.where(kind == MULTIWAY, size, 2) * is_split).astype(np.int32)
    return Tree(
        kind=kind,
        feature=splits.feature,
        threshold=np.where(kind == THRESHOLD, splits.low, 0.0),
        first_child=((first_child + n_children.cumsum() - n_children) * is_split).astype(np.int32),
        n_children=n_children,
        missing=splits.missing,
        subset_start=splits.subset_start,
        weight=summary.tally[:, COUNT].copy(),
        value=np.ascontiguousarray(summary.value),
        subsets=splits.subsets,
    )


def _join(pieces: list[_Piece], sample: Sample) -> Grown:
    _, growns, highs = zip(*sorted(pieces, key=lambda piece: piece.first_node), strict=True)
    trees, *statistics = zip(*growns, strict=True)
    tree = joined(trees)

    cuts = np.flatnonzero(tree.kind == THRESHOLD)
    threshold = midpoints(tree.threshold[cuts], np.concatenate(highs)[cuts])
    is_date = np.array([column.kind == "date" for column in sample.schema.features])
    if (dates := is_date[tree.feature[cuts]]).any():
        threshold[dates] = on_midnights(threshold[dates], tree.threshold[cuts[dates]])
    tree.threshold[cuts] = threshold
    answer_for_empty_branches(tree)
    return Grown(tree, *map(np.concatenate, statistics))


def answer_for_empty_branches(tree: Tree) -> None:
    """A branch that no training row took answers as its parent does."""
    empty = np.flatnonzero((tree.weight == 0) & (tree.kind == LEAF))
    if len(empty):
        tree.value[empty] = tree.value[tree.parents()[empty]]
