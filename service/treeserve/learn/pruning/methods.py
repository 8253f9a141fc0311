"""The pruning methods, by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from treeserve.arrays import Bools, Floats, Ints
from treeserve.card import PruningStep
from treeserve.learn.batches import in_batches
from treeserve.learn.criteria import ENTROPY, GINI, impurity_of
from treeserve.learn.grown import Grown
from treeserve.learn.options import BY_ALPHA, Options
from treeserve.learn.parallel import each
from treeserve.learn.pruning.cutting import (
    TIE,
    cheaper_as_leaves,
    cut,
    over_leaves,
    training_errors,
)
from treeserve.learn.pruning.error_based import prune_error_based
from treeserve.learn.pruning.held_out import RISKS, Blend, mean_and_error, node_losses
from treeserve.learn.pruning.ladder import by_best_score, by_weakest_link
from treeserve.learn.pruning.optimal import BestOfEachSize
from treeserve.learn.sample import Sample

Regrow = Callable[[Sequence[Sample]], list[Grown]]

_ROOM = 2 << 20
"""Bytes for folds that grow side by side. Those of a larger table do better in threads."""
_MOST_STEPS_KEPT = 200
_MOST_SIZES_TRIED = 2048
"""Beyond this, `optimal` tries only the cost-complexity sizes, which keeps its time linear."""


@dataclass(frozen=True)
class Case:
    """A tree to prune, and whatever a method may need to do so."""

    grown: Grown
    sample: Sample
    held: Sample
    """Rows that the tree did not learn from, if the options call for any."""
    options: Options
    regrow: Regrow


class Pruned(NamedTuple):
    grown: Grown
    steps: tuple[PruningStep, ...] = ()


def prune(case: Case) -> Pruned:
    return _METHODS[case.options.pruning](case)


def cost_complexity(case: Case) -> Pruned:
    """Least risk plus alpha for each leaf."""
    options, tree, risk = case.options, case.grown.tree, _risk(case.grown, case.options)
    ladder = by_weakest_link(tree, risk)
    alphas = np.union1d(0.0, ladder.rungs)
    # The textbook's entropy loss is a sum over the rows, and the other risks are means.
    unit = case.grown.mass[0] if options.pruning == "entropy-loss" else 1.0
    held_out = errors = None
    if options.alpha is not None:
        chosen = int(alphas.searchsorted(options.alpha / unit * (1 + TIE), "right")) - 1
    elif len(alphas) == 1 or len(case.sample.rows) < 2:
        chosen = 0
    else:
        held_out, errors = _cross_validate(case, alphas)
        allowance = errors[held_out.argmin()] if options.one_standard_error else 0.0
        chosen = _last_best(held_out, allowance)
    risks = ladder.totals(risk, alphas) * unit
    steps = _steps(alphas * unit, ladder.leaves(alphas), risks, chosen, held_out, errors)
    return _cut(case, ladder.marked(alphas[chosen]), steps)


def reduced_error(case: Case) -> Pruned:
    """Keep only the subtrees that beat a leaf on held-out rows."""
    tree = case.grown.tree
    return _cut(case, cheaper_as_leaves(tree, node_losses(tree, case.held).loss))


def pessimistic(case: Case) -> Pruned:
    """Charge each leaf half an error, and keep a subtree only if it wins by a standard error."""
    as_leaf, n = training_errors(case.grown) + 0.5, case.grown.mass
    as_tree = over_leaves(case.grown.tree, as_leaf)
    error = np.sqrt(as_tree * np.maximum(n - as_tree, 0) / np.maximum(n, 1e-300))
    return _cut(case, as_leaf * (1 - TIE) <= as_tree + error)


def minimum_error(case: Case) -> Pruned:
    """Least expected error, with each node's class shares drawn towards a prior."""
    tree, n, m = case.grown.tree, case.grown.mass[:, None], case.options.prior_weight
    n_classes = case.sample.n_classes
    m, prior = (n_classes, 1 / n_classes) if m is None else (m, tree.value[0])
    static = (n * (1 - tree.value) + m * (1 - prior)) / np.maximum(n + m, 1e-300)
    return _cut(case, cheaper_as_leaves(tree, (n * static).min(axis=1)))


def critical_value(case: Case) -> Pruned:
    """Keep a subtree only if one of its splits scores at least the critical value."""
    grown = case.grown
    ladder = by_best_score(grown.tree, grown.score)
    if case.options.critical_value is not None:
        return _cut(case, ladder.strength < case.options.critical_value * (1 - TIE))
    levels = np.append(-1.0, ladder.rungs)
    sums = (ladder.totals(amount, levels) for amount in node_losses(grown.tree, case.held))
    held_out, errors = mean_and_error(next(sums), next(sums), case.held)
    chosen = _last_best(held_out)
    values = np.append(ladder.rungs, max(levels[-1], 0) * (1 + 1e-6) + 1e-300)
    risks = ladder.totals(_risk(grown, case.options), levels)
    steps = _steps(values, ladder.leaves(levels), risks, chosen, held_out, errors)
    return _cut(case, ladder.marked(levels[chosen]), steps)


def optimal(case: Case) -> Pruned:
    """The pruning of least risk for its size, with the size given, implied or held-out best."""
    options, tree, risk = case.options, case.grown.tree, _risk(case.grown, case.options)
    ladder = by_weakest_link(tree, risk)
    alphas = np.union1d(0.0, ladder.rungs)
    ladder_sizes, ladder_risks = ladder.leaves(alphas), ladder.totals(risk, alphas)
    by_held_out = not (options.max_leaves or options.min_accuracy)
    loss = node_losses(tree, case.held).loss / case.held.mass.sum() if by_held_out else risk
    allowed = max(1 - (options.min_accuracy or 0), ladder_risks[0]) + TIE  # or as near as can be
    most = options.max_leaves or _MOST_SIZES_TRIED
    if options.min_accuracy:
        most = int(ladder_sizes[ladder_risks <= allowed].min())
    best = BestOfEachSize(tree, risk, loss, min(most, int(ladder_sizes[0])))

    # The candidates run from the largest to the root, as every other method's do.
    beyond = np.flatnonzero((ladder_sizes > most) & by_held_out)
    tried = np.flatnonzero(np.isfinite(best.risk))[::-1]
    sizes = np.append(ladder_sizes[beyond], tried + 1)
    risks = np.append(ladder_risks[beyond], best.risk[tried])
    losses = np.append(ladder.totals(loss, alphas[beyond]), best.other_loss[tried])
    chosen = (
        int(np.flatnonzero(risks <= allowed)[-1]) if options.min_accuracy else _last_best(losses)
    )
    marked = ladder.marked(alphas[chosen]) if chosen < len(beyond) else best.marked(sizes[chosen])
    return _cut(case, marked, _steps(sizes, sizes, risks, chosen, losses if by_held_out else None))


def error_based(case: Case) -> Pruned:
    confidence, raises = case.options.confidence or 0.25, case.options.subtree_raising is not False
    return Pruned(prune_error_based(case.grown, case.sample, confidence, raises))


_METHODS: dict[str | None, Callable[[Case], Pruned]] = {
    "none": lambda case: Pruned(case.grown),
    "cost-complexity": cost_complexity,
    "entropy-loss": cost_complexity,
    "reduced-error": reduced_error,
    "pessimistic": pessimistic,
    "minimum-error": minimum_error,
    "critical-value": critical_value,
    "optimal": optimal,
    "error-based": error_based,
}


def _blend(options: Options) -> Blend:
    counts_errors = options.pruning not in BY_ALPHA and options.criterion != "squared-error"
    return RISKS[options.risk or ("misclassification" if counts_errors else "impurity")]


def _risk(grown: Grown, options: Options) -> Floats:
    """Each node's training loss as a leaf, as a share of the whole tree's mass."""
    value, blend = grown.tree.value, _blend(options)
    if options.pruning == "entropy-loss":
        risk = grown.mass * impurity_of(value, ENTROPY)
    elif not blend.errors:
        risk = grown.impurity
    else:
        gini = grown.mass * impurity_of(value, GINI)
        risk = blend.errors * training_errors(grown) + blend.probabilities * gini
    return np.asarray(risk / grown.mass[0])


def typical_alphas(alphas: Floats) -> Floats:
    """The geometric middle of the range over which each step of the ladder is best."""
    return np.append(np.sqrt(alphas[:-1]) * np.sqrt(alphas[1:]), np.inf)


def _cross_validate(case: Case, alphas: Floats) -> tuple[Floats, Floats]:
    """The mean held-out loss of each step of the ladder, and its standard error."""
    folds = case.sample.folds(case.options.folds or 10, case.options.seed)
    room = 0 if case.options.algorithm == "model-tree" else _ROOM  # those grow one at a time
    batches = in_batches(folds, len(case.sample.rows), case.sample.x.shape[1], room)
    try_folds = partial(_fold_losses, case.regrow, case.options, typical_alphas(alphas))
    loss, squared = np.sum(each(try_folds, case.sample, batches, case.options), axis=0)
    return mean_and_error(loss, squared, case.sample)


def _fold_losses(
    regrow: Regrow, options: Options, alphas: Floats, sample: Sample, folds: Sequence[Bools]
) -> Floats:
    """[2, alphas]: the sums of the folds' held-out losses, and of their squares."""
    sums = np.zeros((2, len(alphas)))
    for held, grown in zip(folds, regrow([sample.only(~held) for held in folds]), strict=True):
        ladder = by_weakest_link(grown.tree, _risk(grown, options))
        losses = node_losses(grown.tree, sample.only(held), _blend(options))
        sums += [ladder.totals(amount, alphas) for amount in losses]
    return sums


def _last_best(losses: Floats, allowance: float = 0.0) -> int:
    """The smallest tree whose loss is within the allowance of the least."""
    noise = 1e-12 * losses.max()
    return int(np.flatnonzero(losses <= losses.min() * (1 + TIE) + allowance + noise)[-1])


def _cut(case: Case, marked: Bools, steps: tuple[PruningStep, ...] = ()) -> Pruned:
    return Pruned(cut(case.grown, marked, case.sample.n_categories), steps)


def _steps(
    parameters: Floats | Ints,
    leaves: Ints,
    risks: Floats,
    chosen: int,
    held_out: Floats | None = None,
    errors: Floats | None = None,
) -> tuple[PruningStep, ...]:
    """The table for the model's card, thinned among the large trees if it is long."""
    n = len(leaves)
    kept = n - np.geomspace(1, n, _MOST_STEPS_KEPT).round() if n > _MOST_STEPS_KEPT else range(n)
    return tuple(
        PruningStep(
            float(parameters[at]),
            int(leaves[at]),
            float(risks[at]),
            None if held_out is None else float(held_out[at]),
            None if errors is None else float(errors[at]),
            at == chosen,
        )
        for at in sorted({chosen, min(chosen + 1, n - 1), *map(int, kept)})
    )
