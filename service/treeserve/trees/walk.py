"""The kernels that take rows down packed trees.

A lone row waits on each load before it can take the next step, and mispredicts every other
branch. So a block of rows goes down together, a level at a time, by steps that have no branch:
their loads overlap and nothing is left to predict.

Rows come as `cells`, a flat array in which row r has feature f at r * stride[0] + f * stride[1].
That serves matrices stored by row and by column alike. Indices are unsigned, which spares
numba's test for a negative one.
"""

from typing import Any

import numpy as np
from numpy import uint64 as unsigned

from treeserve.arrays import Floats, Ints, Matrix
from treeserve.intrinsics import prefetch
from treeserve.jit import inlined, kernel
from treeserve.trees.packing import Leaves, Packed

Stride = tuple[int, int]

# What a block of rows can hold besides finite numbers.
MISSING = 1
INFINITE = 2


@kernel
def find_stops(
    cells: Matrix, stride: Stride, first: int, trees: Packed, tree: int, lanes: Ints, stops: Ints
) -> int:
    """Fill `stops` with the node where each row from `first` on ends. `lanes` is [2, block]."""
    held = 0
    for start in range(0, len(stops), lanes.shape[1]):
        block = stops[start : start + lanes.shape[1]]
        found = _survey(cells, stride, first + start, len(block))
        _descend(cells[(first + start) * stride[0] :], stride, trees, tree, found, lanes, block)
        held |= found
    return held


@kernel
def add_values(
    cells: Matrix,
    stride: Stride,
    first: int,
    trees: Packed,
    leaves: Leaves,
    lanes: Ints,
    pending: Floats,
    sums: Floats,
) -> int:
    """Add every tree's answer to `sums`, [rows, outputs]. `lanes` is [3, block]."""
    held, width = 0, leaves.value.shape[1]
    for start in range(0, len(sums), lanes.shape[1]):
        block = sums[start : start + lanes.shape[1]]
        rows = cells[(first + start) * stride[0] :]
        stops = lanes[2, : len(block)]
        found = _survey(cells, stride, first + start, len(block))
        for tree in range(len(trees.roots)):
            if stride[1] == 1 and not found:  # as constants, these save an eighth of the time
                _descend(rows, (stride[0], 1), trees, tree, 0, lanes, stops)
            else:
                _descend(rows, stride, trees, tree, found, lanes, stops)
            output = tree * width % sums.shape[1]
            if (found and len(pending)) or len(leaves.terms):
                for row, stop in enumerate(stops):
                    own = rows[row * stride[0] :]
                    _add_mixture(own, stride[1], trees, leaves, stop, pending, block[row, output:])
            else:
                for k in range(width):
                    totals, values = block[:, output + k], leaves.value[:, k]
                    for row in range(len(stops)):
                        totals[row] += values[stops[row]]
        held |= found
    return held


@kernel
def pick_largest(outputs: Floats, picks: Ints) -> None:
    """Each row's first largest output; numpy's argmax is several times slower on short rows."""
    for row in range(len(outputs)):
        pick, largest = 0, outputs[row, 0]
        for k in range(1, outputs.shape[1]):
            pick = k if outputs[row, k] > largest else pick
            largest = max(largest, outputs[row, k])
        picks[row] = pick


@inlined
def _survey(cells: Matrix, stride: Stride, first: int, n_rows: int) -> int:
    """MISSING and INFINITE, as the rows hold them. This also draws the rows into the cache."""
    if stride[1] == 1:
        return _survey_run(cells[first * stride[0] : (first + n_rows) * stride[0]])
    found = 0
    for start in range(first, len(cells), stride[1]):
        found |= _survey_run(cells[start : start + n_rows])
    return found


@inlined
def _survey_run(cells: Matrix) -> int:
    missing = infinite = False
    for at in range(len(cells)):
        missing |= cells[at] != cells[at]
        infinite |= abs(cells[at]) == np.inf
    return MISSING * missing + INFINITE * infinite


@inlined
def _descend(
    rows: Matrix, stride: Stride, trees: Packed, tree: int, found: int, lanes: Ints, stops: Ints
) -> None:
    """Take a block of rows from the root to where they stop.

    All go as far as most training rows did. A step of each row in turn, in so plain a loop, lets
    the most loads overlap.
    """
    root = unsigned(trees.roots[tree])
    at_root = rows[np.int64(trees.steps[root].feature) * stride[1] :]
    for row in range(len(stops)):
        stops[row] = _step(trees, root, at_root[unsigned(row * stride[0])], found)
    # While one tree walks this block, the next block can be on its way from memory.
    ahead, n_passes = len(stops) * stride[0], trees.usual_depth[tree] - 1
    pace = -(-stride[0] // max(n_passes, 1)) if len(trees.roots) == 1 else 0
    for _ in range(n_passes):
        for row in range(len(stops)):
            if pace:
                prefetch(rows, ahead)
                ahead += pace
            stops[row] = _step_row(rows, stride, trees, unsigned(row), unsigned(stops[row]), found)
    if trees.depth[tree] > trees.usual_depth[tree]:
        _finish(rows, stride, trees, found, lanes, stops)


@inlined
def _finish(
    rows: Matrix, stride: Stride, trees: Packed, found: int, lanes: Ints, stops: Ints
) -> None:
    """Walk the rows that have further to go, and drop each from the lanes when it is done."""
    row_of, node_of, steps, active = lanes[0], lanes[1], trees.steps, unsigned(0)
    for row in range(len(stops)):
        row_of[active] = row
        node_of[active] = at = unsigned(stops[row])
        active += unsigned(steps[at].child != at)
    while active:
        for lane in range(active):
            node_of[lane] = _step_row(rows, stride, trees, row_of[lane], node_of[lane], found)
        kept = unsigned(0)
        for lane in range(active):
            at, own = node_of[lane], row_of[lane]
            to = _step_row(rows, stride, trees, own, at, found)
            stops[own], row_of[kept], node_of[kept] = to, own, to
            kept += unsigned(steps[to].child != to) & unsigned(to != at)
        active = kept


@inlined
def _step_row(rows: Matrix, stride: Stride, trees: Packed, row: Any, at: Any, found: int) -> Any:
    cell = row * unsigned(stride[0]) + trees.steps[at].feature * unsigned(stride[1])
    return _step(trees, at, rows[cell], found)


@inlined
def _step(trees: Packed, at: Any, value: Any, found: int) -> Any:
    """The next node. Neither test here varies within a block, and neither depends on the node:
    the parts that do not apply to a node add zero."""
    to = trees.steps[at].child + unsigned(value > trees.steps[at].threshold)
    if trees.has_categories:
        detour = trees.detours[at]
        category = unsigned(np.int64(min(value if value > 0 else 0, detour.last_category)))
        byte = trees.subsets[detour.subset + (category >> unsigned(3))]
        to += (byte >> (category & unsigned(7)) & unsigned(1)) + (category & detour.multiway)
    if found:
        to += (trees.detours[at].missing - to) * unsigned(value != value)
    return to


@inlined
def _add_mixture(
    row: Matrix, stride: int, trees: Packed, leaves: Leaves, stop: Any, pending: Floats, sums: Any
) -> None:
    """Add the leaves that a row reaches from `stop`, each by its share.

    `pending`, [nodes, 2], is a stack of the branches still to follow and their shares.
    """
    at, share, depth = unsigned(stop), 1.0, 0
    while True:
        if leaves.n_children[at]:
            to = _step(trees, at, row[trees.steps[at].feature * stride], MISSING)
            if to != at:
                at = to
                continue
            first = trees.steps[at].child
            for child in range(first, first + leaves.n_children[at]):
                pending[depth, 0], pending[depth, 1] = child, share * leaves.share[child]
                depth += leaves.share[child] > 0
        else:
            for k in range(leaves.value.shape[1]):
                sums[k] += share * leaves.value[at, k]
            for term in range(leaves.term_start[at], leaves.term_start[at + unsigned(1)]):
                value = row[leaves.terms[term].feature * stride]
                sums[0] += share * term_value(leaves.terms[term], value)
        if not depth:
            return
        depth -= 1
        at, share = unsigned(pending[depth, 0]), pending[depth, 1]


@inlined
def term_value(term: Any, value: Any) -> Any:
    """What one term of a linear leaf adds, for this value of its feature."""
    if value != value:
        return 0.0
    held = min(max(value, term.low), term.high) if term.category < 0 else value == term.category
    return term.coefficient * (held - term.center)
