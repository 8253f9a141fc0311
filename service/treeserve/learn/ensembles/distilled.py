"""One readable tree, taught by a boosted model on the real rows and on many made-up ones."""

from dataclasses import replace
from functools import partial

import numpy as np

from treeserve.arrays import Floats, Matrix
from treeserve.data.dataset import Dataset
from treeserve.data.values import counted
from treeserve.learn.batches import grow_each
from treeserve.learn.ensembles.boosting import fit_boosting
from treeserve.learn.fitted import Announce, Fitted
from treeserve.learn.grower import grow
from treeserve.learn.options import Options, settle
from treeserve.learn.pruning.methods import Case, prune
from treeserve.learn.rules import rules_for
from treeserve.learn.sample import Sample
from treeserve.trees.predictor import Predictor

_FEWEST_MADE_UP, _MOST_MADE_UP, _ROWS_TO_CHECK = 20_000, 200_000, 5_000
_SWAPPED = 0.2
"""The share of a made-up row's cells that come from a second real row."""
_FAINTEST = 0.1
"""A class with less than this part of the likeliest one's probability is left out of a lesson."""


def fit_distilled(sample: Sample, options: Options, announce: Announce) -> Fitted:
    shared = {name: getattr(options, name) for name in ("trees", "seed", "jobs")}
    boosting = settle(Options(algorithm="boosting", **shared), sample.schema.task)
    teacher = fit_boosting(sample, boosting, None, announce).predictor(sample.schema)

    announce("Teaching one tree")
    rng, n_rows = np.random.default_rng(options.seed), len(sample.rows)
    made_up = _made_up(sample, min(max(2 * n_rows, _FEWEST_MADE_UP), _MOST_MADE_UP), rng)
    real = sample.dataset(sample.rows, sample.count / sample.count[sample.rows].mean())
    x, weight = np.vstack([real.x, made_up]), np.append(real.weight, np.ones(len(made_up)))
    lesson = _lesson(Dataset(sample.schema, x, real.y, weight), teacher.outputs(x))

    # Sizes, given and reported, are in real rows.
    per_row = lesson.count.sum() / sample.count.sum()
    sizes = {name: getattr(options, name) for name in ("min_samples_leaf", "min_samples_split")}
    rules = rules_for(replace(options, **{name: n and n * per_row for name, n in sizes.items()}))
    grown = grow(lesson, rules)
    pruning = _pruning(options, lesson, n_rows, grown.impurity[0] / grown.mass[0])
    pruned, steps = prune(Case(grown, lesson, lesson, pruning, partial(grow_each, rules=rules)))
    tree = pruned.tree._replace(weight=pruned.tree.weight / per_row)

    fitted = Fitted((tree,), pruning, grown.tree.n_leaves, pruning_steps=steps)
    likeness = partial(_likeness, fitted.predictor(sample.schema), teacher)
    note = (
        f"Its teacher was a boosted model of {counted(len(teacher.trees), 'tree')}. They agree on "
        f"{likeness(real.x):.1%} of the training rows and "
        f"{likeness(_made_up(sample, _ROWS_TO_CHECK, rng)):.1%} of fresh made-up ones"
        f"{'' if sample.n_classes else ', as a share of the variance'}. "
        "Support counts made-up rows too, scaled to the table's size."
    )
    return replace(fitted, notes=(note,))


def _made_up(sample: Sample, n: int, rng: np.random.Generator) -> Matrix:
    """Rows near the real ones: each is a real row with a few cells from another."""
    base, donor = rng.choice(len(sample.y), (2, n), p=sample.count / sample.count.sum())
    is_swapped = rng.random((n, sample.x.shape[1]), np.float32) < _SWAPPED
    return np.asarray(np.where(is_swapped, sample.x[donor], sample.x[base]))


def _lesson(rows: Dataset, answers: Floats) -> Sample:
    """The rows with the teacher's answers. A row stands once for each class, by its probability."""
    if not rows.schema.classes:
        return Sample.of(replace(rows, y=answers[:, 0]))
    answers = answers * (answers >= _FAINTEST * answers.max(axis=1, keepdims=True))
    row, label = np.nonzero(answers)
    weight = rows.weight[row] * answers[row, label] / answers.sum(axis=1)[row]
    return Sample.of(Dataset(rows.schema, rows.x[row], label.astype(np.float64), weight))


def _pruning(options: Options, lesson: Sample, n_rows: int, variance: float) -> Options:
    """The teacher has already averaged the noise away, so pruning is only for legibility."""
    options = replace(options, risk="blended" if lesson.n_classes else "impurity")
    if options.max_leaves:
        return replace(options, pruning="optimal")
    worth = min(0.004 / n_rows**0.5, 1.6e-4)  # more rows support finer leaves
    alpha = worth if lesson.n_classes else worth * variance
    return replace(options, pruning="cost-complexity", alpha=alpha)


def _likeness(student: Predictor, teacher: Predictor, x: Matrix) -> float:
    ours, theirs = student.predictions(x), teacher.predictions(x)
    if student.classes:
        return float(np.mean(ours == theirs))
    return float(1 - np.mean((ours - theirs) ** 2) / np.var(theirs)) if np.ptp(theirs) else 1.0
