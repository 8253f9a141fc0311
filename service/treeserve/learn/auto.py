"""Choose among the single trees by cross-validation."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treeserve.arrays import Floats
from treeserve.card import Trial
from treeserve.declare import changed
from treeserve.errors import OptionError
from treeserve.learn.fitted import Announce, Fitted
from treeserve.learn.grown import Grown
from treeserve.learn.options import BY_ALPHA, PRUNINGS, Options, settle
from treeserve.learn.pruning.held_out import RISKS, mean_and_error
from treeserve.learn.pruning.methods import typical_alphas
from treeserve.learn.sample import Sample
from treeserve.learn.scores import row_losses
from treeserve.learn.single import fit_tree, grow_trees
from treeserve.learn.trials import as_trial, cross_validate

# Few on purpose: with more to choose from, the choice fits the folds' noise and does worse.
_RECIPES: dict[str, list[dict[str, Any]]] = {
    "classification": [
        {"algorithm": "cart"},
        {"algorithm": "c45", "category_test": "subset", "min_samples_leaf": 1},
    ],
    "regression": [{"algorithm": "cart"}, {"algorithm": "model-tree"}],
}
_FOR_RARE_CLASSES = {"algorithm": "cart", "pruning": "cost-complexity", "risk": "impurity"}
"""Finding a rare class may mend no error, so a tree that is pruned by errors can miss it."""

_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 30_000, 1_000_000, 3_000
"""A larger table is sampled down to this for the trials, though never below the fewest rows."""


class _Entrant(NamedTuple):
    fitted: Fitted
    trial: Trial
    losses: Floats
    """What the choice goes by, for each row of the trials."""


def fit_best(
    sample: Sample, options: Options, validation: Sample | None, announce: Announce
) -> Fitted:
    n_rows, candidates = len(sample.rows), _candidates(options, sample)
    if len(candidates) == 1 or n_rows < 10:
        return fit_tree(sample, candidates[0], validation)
    room = int(np.clip(_MOST_CELLS // sample.x.shape[1], _FEWEST_ROWS, _MOST_ROWS))
    trial_sample = sample if n_rows <= room else sample.hold_out(room / n_rows, options.seed)[1]
    n_folds = options.folds or (10 if n_rows <= 500 else 5)

    entrants = []
    for candidate in candidates:
        announce(f"Trying {candidate.algorithm} with {candidate.pruning} pruning")
        entrants.append(_try(trial_sample, _with_folds(candidate, n_folds), n_folds, validation))
    winner = _winner(entrants, trial_sample)
    fitted = winner.fitted
    if trial_sample is not sample:
        announce(f"Training {fitted.options.algorithm} on all the rows")
        fitted = fit_tree(sample, _with_folds(fitted.options, options.folds or 3), validation)
        note = f"The trials ran on a sample of {len(trial_sample.rows):,} rows."
        fitted = replace(fitted, notes=(*fitted.notes, note))
    return replace(fitted, trials=tuple(replace(e.trial, chosen=e is winner) for e in entrants))


def _candidates(options: Options, sample: Sample) -> list[Options]:
    """The recipes that can take the options given, which override their own."""
    task, recipes = sample.schema.task, _RECIPES[sample.schema.task]
    if options.risk is None and options.alpha is None and _has_rare_class(sample):
        recipes = [*recipes, _FOR_RARE_CLASSES]
    given, refusals = changed(options), []
    blended: dict[str, Any] = {"pruning": "cost-complexity", "risk": "blended"}
    # An option such as max_leaves leaves just one way to prune.
    others: list[dict[str, Any]] = [{"pruning": name} for name in (*PRUNINGS[1:], "none")]
    for pruning in [blended, *others]:
        found = []
        for recipe in recipes:
            try:
                found.append(settle(replace(Options(), **{**pruning, **recipe, **given}), task))
            except OptionError as refusal:
                refusals.append(refusal)
        if found:
            return found
    raise refusals[len(recipes)]  # that of plain cart


def _has_rare_class(sample: Sample) -> bool:
    if not sample.n_classes:
        return False
    mass = np.bincount(sample.y.astype(np.intp), sample.mass)
    return bool(mass[mass > 0].min() < 0.2 * mass.sum() / sample.n_classes)


def _with_folds(options: Options, n_folds: int) -> Options:
    tunes_alpha = options.pruning in BY_ALPHA and options.alpha is None
    return replace(options, folds=n_folds) if tunes_alpha else options


def _try(sample: Sample, options: Options, n_folds: int, validation: Sample | None) -> _Entrant:
    start, grower = time.perf_counter(), _Remembering()
    fitted, fixed = fit_tree(sample, options, validation, grower), options
    if options.folds:  # alpha was chosen on these very folds; choosing it in each would take 10x
        fixed = replace(options, alpha=_typical_alpha(fitted))
    again = partial(fit_tree, options=fixed, validation=validation, grower=grower)
    answers = cross_validate(again, sample, sample.folds(n_folds, options.seed), options)
    seconds = (time.perf_counter() - start) / (n_folds + 1)
    trial = as_trial(options, answers._replace(seconds=seconds), sample)
    by = partial(row_losses, answers.outputs, sample.dataset(answers.answered))
    if not sample.n_classes:
        return _Entrant(fitted, trial, by("rmse"))
    return _Entrant(fitted, trial, by("accuracy") + RISKS["blended"].probabilities * by("brier"))


def _winner(entrants: list[_Entrant], sample: Sample) -> _Entrant:
    """The one of least loss, except that a model tree must be beaten by a standard error.

    A narrower lead is usually owed to a few wild rows, and is not kept on new ones.
    """
    mass = sample.mass[sample.rows]
    able = [entrant for entrant in entrants if entrant.fitted.missed_accuracy is None] or entrants
    best = min(able, key=lambda entrant: (mass @ entrant.losses, entrant.trial.leaves))
    linear = next((e for e in able if e.fitted.options.algorithm == "model-tree"), best)
    leads = linear.losses - best.losses
    lead, error = mean_and_error(np.asarray(mass @ leads), np.asarray(mass @ leads**2), sample)
    return best if lead >= error else linear


def _typical_alpha(fitted: Fitted) -> float:
    """Between the chosen step of the ladder and the next, as cross-validation took it."""
    alphas = np.array([step.parameter for step in fitted.pruning_steps])
    return float(typical_alphas(alphas)[[step.chosen for step in fitted.pruning_steps]][0])


class _Remembering:
    """Grows trees as `grow_trees` does, but only once for any one set of rows."""

    def __init__(self) -> None:
        self._grown: dict[bytes, Grown] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # a cluster's worker starts afresh

    def __call__(self, options: Options, held: Sample, samples: Sequence[Sample]) -> list[Grown]:
        keys = [np.packbits(sample.count > 0).tobytes() for sample in samples]
        new = {key: s for key, s in zip(keys, samples, strict=True) if key not in self._grown}
        self._grown.update(zip(new, grow_trees(options, held, list(new.values())), strict=True))
        return [self._grown[key] for key in keys]
