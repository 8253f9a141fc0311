"""One tree: hold out rows if need be, grow, then prune."""

from collections.abc import Callable, Sequence
from functools import partial

from treeserve.errors import DataError
from treeserve.learn.batches import grow_each
from treeserve.learn.fitted import Fitted
from treeserve.learn.grown import Grown
from treeserve.learn.linear.leaves import grow_model_tree
from treeserve.learn.options import Options
from treeserve.learn.pruning.cutting import cut, over_leaves, training_errors
from treeserve.learn.pruning.held_out import gains
from treeserve.learn.pruning.methods import Case, prune
from treeserve.learn.rules import rules_for
from treeserve.learn.sample import Sample

Grower = Callable[[Options, Sample, Sequence[Sample]], list[Grown]]


def fit_tree(
    sample: Sample, options: Options, validation: Sample | None = None, grower: Grower | None = None
) -> Fitted:
    held = validation or sample
    notes: tuple[str, ...] = ()
    if options.needs_held_out_rows and validation is None:
        sample, held = sample.hold_out(options.validation_fraction or 0.25, options.seed)
        if not len(held.rows):
            raise DataError("There are too few rows to hold any out; give a validation table.")
        notes = (f"{len(held.rows):,} rows were held out to choose the tree's size.",)
    regrow = partial(grower or grow_trees, options, held)
    (grown,) = regrow([sample])
    pruned, steps = prune(Case(grown, sample, held, options, regrow))
    # A model tree has a linear model at every node until pruning has settled which are leaves.
    terms = pruned.tree.terms
    tree = pruned.tree._replace(terms=terms[pruned.tree.n_children[terms["node"]] == 0])
    return Fitted((tree,), options, grown.tree.n_leaves, pruning_steps=steps, notes=notes)


def grow_trees(options: Options, held: Sample, samples: Sequence[Sample]) -> list[Grown]:
    """Each sample's tree as its learner leaves it, before any pruning method."""
    rules = rules_for(options)
    if options.algorithm == "model-tree":
        growns = [grow_model_tree(sample, rules) for sample in samples]
    else:
        growns = grow_each(samples, rules)
    return [_stopped(grown, options, held) for grown in growns]


def _stopped(grown: Grown, options: Options, held: Sample) -> Grown:
    if options.algorithm == "c45":  # it drops at once the subtrees that mend no training error
        errors = training_errors(grown)
        grown = cut(grown, over_leaves(grown.tree, errors) >= errors - 1e-3, held.n_categories)
    if options.min_validation_gain is not None:
        # A split's gain does not depend on what grows below it, so cutting equals stopping.
        too_small = gains(grown.tree, held) <= options.min_validation_gain + 1e-12
        grown = cut(grown, too_small, held.n_categories)
    return grown
