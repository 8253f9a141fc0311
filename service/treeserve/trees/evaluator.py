"""From encoded rows to answers."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeserve.arrays import Floats, Ints, Matrix
from treeserve.data.schema import Column, Schema
from treeserve.errors import DataError, Fault
from treeserve.trees import walk
from treeserve.trees.assemble import Node, assemble
from treeserve.trees.packing import pack
from treeserve.trees.predictor import Link
from treeserve.trees.tree import LEAF, SPREAD, Tree

_CHUNK_WALKS = 1 << 16
"""Rows times trees that are worth a thread's while."""


class Evaluator:
    """Holds no state between calls, so any number of threads may share one."""

    def __init__(
        self, schema: Schema, trees: Sequence[Tree], link: Link = "mean", threads: int | None = None
    ) -> None:
        """By default a large batch takes a thread for each core."""
        self._schema, self._link, self._threads = schema, link, threads
        n_categories = np.array([len(column.categories) for column in schema.features])
        self._trees, self._leaves = pack(trees, n_categories)
        self._classes = _label_array(schema) if schema.classes else None
        self._width = len(schema.classes) if link == "softmax" else trees[0].value.shape[1]

        # Trees that outgrow the cache need more rows at a time to repay being fetched.
        self._block = 1024 if len(trees) > 1 and len(self._trees.steps) > 1 << 17 else 256
        self._chunk = max(_CHUNK_WALKS // len(trees), 4096)
        spreading = [t for t in trees if (t.missing[t.kind != LEAF] == SPREAD).any()]
        self._most_pending = max((tree.n_nodes for tree in spreading), default=0)

        is_lookup = len(trees) == 1 and link == "mean" and not len(trees[0].terms)
        self._leaf_answers = self.labels(self._leaves.value) if is_lookup else None

    def predictions(self, x: Matrix) -> NDArray[Any]:
        """A label or a number for each row."""
        answers = self._leaf_answers
        if answers is None or (self._most_pending and np.isnan(x.min(initial=0))):
            return self.labels(self.outputs(x))
        if len(x) <= self._chunk:
            return answers.take(self._stops(x, 0, len(x)))
        result = np.empty(len(x), answers.dtype)

        def look_up(first: int, last: int) -> None:
            answers.take(self._stops(x, first, last), out=result[first:last], mode="clip")

        self._in_chunks(look_up, len(x))
        return result

    def outputs(self, x: Matrix) -> Floats:
        """[rows, classes] of probabilities, or [rows, 1] of numbers."""
        return apply_link(self.raw_scores(x), self._link)

    def raw_scores(self, x: Matrix) -> Floats:
        """The trees' values, averaged or summed, before any logistic or softmax."""
        sums = np.zeros((len(x), self._width))
        cells, stride = self._cells(x)

        def add(first: int, last: int) -> None:
            lanes = np.empty((3, self._block), np.uint64)
            pending = np.empty((self._most_pending, 2))
            trees, leaves, part = self._trees, self._leaves, sums[first:last]
            if (
                walk.add_values(cells, stride, first, trees, leaves, lanes, pending, part)
                & walk.INFINITE
            ):
                raise self._infinity_error(x)

        self._in_chunks(add, len(x))
        if self._link == "mean" and len(self._trees.roots) > 1:
            sums /= len(self._trees.roots)
        if self._most_pending and self._classes is not None:
            # Mixing leaves gives true ties, which rounding noise must not be left to break.
            sums = np.rint(sums * 1e12) / 1e12
        return sums

    def labels(self, outputs: Floats) -> NDArray[Any]:
        """The predictions that these outputs stand for. A tie goes to the first class."""
        if self._classes is None:
            return outputs[:, 0]
        picks = np.empty(len(outputs), np.int64)
        walk.pick_largest(outputs, picks)
        return self._classes.take(picks)

    def stops(self, x: Matrix, tree: int = 0) -> Ints:
        """Where each row ends in one tree: a leaf, or the node that would spread it."""
        return self._stops(x, 0, len(x), tree) - int(self._trees.roots[tree])

    def _stops(self, x: Matrix, first: int, last: int, tree: int = 0) -> Ints:
        cells, stride = self._cells(x)
        lanes, stops = np.empty((2, self._block), np.uint64), np.empty(last - first, np.int64)
        if walk.find_stops(cells, stride, first, self._trees, tree, lanes, stops) & walk.INFINITE:
            raise self._infinity_error(x)
        return stops

    def _cells(self, x: Matrix) -> tuple[Matrix, walk.Stride]:
        n_rows, n_features = x.shape
        if n_features != len(self._schema.features):
            raise DataError(f"Expected {len(self._schema.features)} columns, not {n_features}.")
        cells = x.ravel("A")
        cells.setflags(write=False)  # numba would compile writable and read-only input apart
        return cells, (1, n_rows) if x.flags.fnc else (n_features, 1)

    def _in_chunks(self, work: Callable[[int, int], None], n_rows: int) -> None:
        """Call work(first, last) over all the rows, on threads if there are enough of them."""
        if n_rows <= self._chunk:
            work(0, n_rows)
            return
        n_chunks = -(-n_rows // self._chunk)
        threads = min(self._threads or usable_cores(), n_chunks)
        n_chunks += -n_chunks % threads  # so that the threads finish together
        turns = iter(range(n_chunks))

        def take_turns() -> None:
            try:
                for turn in turns:
                    work(n_rows * turn // n_chunks, n_rows * (turn + 1) // n_chunks)
            finally:
                list(turns)  # after an error or Ctrl-C, the other threads find none left

        # A pool that outlived the call would not survive a server's fork.
        with ThreadPoolExecutor(threads) as pool:
            helpers = [pool.submit(take_turns) for _ in range(threads - 1)]
            take_turns()
        for helper in helpers:
            helper.result()

    def _infinity_error(self, x: Matrix) -> DataError:
        row, feature = (int(at) for at in np.argwhere(np.isinf(x))[0])
        name, cause = self._schema.features[feature].name, "infinity is not a usable number"
        return DataError(f"Row {row}, column {name!r}: {cause}.", [Fault(cause, name, row)])


def apply_link(raw: Floats, link: Link) -> Floats:
    """Turn boosting's raw scores into probabilities."""
    if link in ("mean", "sum"):
        return raw
    if link == "logistic":
        return np.hstack([logistic(-raw), logistic(raw)])
    odds: Floats = np.exp(raw - raw.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def logistic(raw: Floats) -> Floats:
    chance: Floats = np.negative(raw)
    with np.errstate(over="ignore"):
        np.exp(chance, out=chance)
    chance += 1
    return np.divide(1, chance, out=chance)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def warm_up() -> None:
    """Compile or load every kernel that serving uses."""
    schema = Schema((Column("x", "numeric"),), Column("y", "categorical", (0,)))
    evaluator = Evaluator(schema, [assemble([Node(value=[1.0], weight=1.0)])])
    for dtype in (np.float32, np.float64):
        evaluator.predictions(np.zeros((1, 1), dtype))
        evaluator.outputs(np.zeros((1, 1), dtype))


def _label_array(schema: Schema) -> NDArray[Any]:
    """The classes in their own type. Text is held by reference, however long it is."""
    kinds = {type(label) for label in schema.classes}
    return np.array(schema.classes, object if str in kinds or len(kinds) > 1 else None)
