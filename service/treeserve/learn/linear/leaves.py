"""A linear model for every node, each a ridge fit that is drawn towards its parent's.

A node with few rows so keeps its parent's slopes, and one with many finds its own. The pull is
in proportion to the node's own noise, so it vanishes where the target really is linear. And
it lets go of a slope that has clearly changed, since the prior on a change is Student's t.
"""

from typing import NamedTuple

import numpy as np

from treeserve.arrays import Floats
from treeserve.learn.frontier import Frontier, divide
from treeserve.learn.grower import grow
from treeserve.learn.grown import Grown
from treeserve.learn.linear.design import Design, Inputs, choose_inputs, design
from treeserve.learn.linear.search import LinearSearch
from treeserve.learn.linear.squares import sum_nodes
from treeserve.learn.rules import Rules
from treeserve.learn.sample import Sample
from treeserve.trees.tree import TERM, Tree

_PULL = 40
"""How many rows the parent's model counts as, where the node is as noisy as its parent."""
_TAILS = 3
"""The prior's degrees of freedom. A change of over about four standard errors goes free."""
_REACH = 0.25
"""How far beyond a node's own values a term follows its input, as a share of their range."""
_NEGLIGIBLE = 0.02
"""A term is dropped if it moves the answer by less than this share of the node's noise."""


class _Models(NamedTuple):
    """For each node of a frontier."""

    slope: Floats
    scale: Floats
    noise: Floats
    """The variance of the residuals."""


def grow_model_tree(sample: Sample, rules: Rules) -> Grown:
    """Its impurity is the squared error of each node's linear model."""
    inputs = choose_inputs(sample)
    grown = grow(sample, rules, LinearSearch(sample, rules, inputs))
    frontier, first, parents = Frontier.root(sample.count), 0, None
    terms, errors = [], []
    while True:
        local = design(sample, inputs, frontier)
        models, error = _fit(local, frontier, parents)
        terms.append(_terms(first, inputs, local, models))
        errors.append(error)
        level = _nodes(grown.tree, first, first + len(error))
        if not level.n_children.any():
            tree = grown.tree._replace(terms=np.concatenate(terms))
            return grown._replace(tree=tree, impurity=np.concatenate(errors))
        ((frontier, _),) = divide(frontier, level, sample.x, len(frontier.row))
        parents = _Models(*(np.repeat(array, level.n_children, axis=0) for array in models))
        first += level.n_nodes


def _fit(local: Design, frontier: Frontier, parents: _Models | None) -> tuple[_Models, Floats]:
    n_nodes, n_inputs = local.scale.shape
    size, inputs = local.rows.shape[1], slice(1, n_inputs + 1)
    sums = np.zeros((n_nodes, size, size))
    sum_nodes(local.rows, frontier.bounds, sums)
    mass, zz, zy, yy = sums[:, 0, 0], sums[:, inputs, inputs], sums[:, inputs, -1], sums[:, -1, -1]
    zz = np.triu(zz) + np.triu(zz, 1).mT
    parents = parents or _Models(0 * local.scale, local.scale, yy / mass)

    def squared_error(beta: Floats) -> Floats:
        fitted = (beta[:, None] @ zz @ beta[..., None])[:, 0, 0]
        return np.asarray(np.maximum(yy - 2 * (beta * zy).sum(axis=1) + fitted, 0))

    # In standardised units. A slope is held as firmly as the parent's wider spread would hold it.
    scale = np.where(local.scale > 0, local.scale, np.inf)
    prior = parents.slope * local.scale
    firmness = np.where(local.scale > 0, np.clip(parents.scale / scale, 1, 1e3) ** 2, 1)
    usual = parents.noise[:, None] / (_PULL * firmness) + 1e-300  # the square of a usual change
    surprise = (zy - np.einsum("nij,nj->ni", zz, prior))[..., None]
    jitter = 1e-12 * (mass + np.einsum("nii->n", zz))  # so that collinear inputs still solve
    ridge = np.ones_like(usual) + jitter[:, None]
    for _ in range(12):  # from a loose fit: each measures the noise and the changes for the next
        change = np.linalg.solve(zz + ridge[..., None] * np.eye(n_inputs), surprise)[..., 0]
        penalised = squared_error(prior + change) + (ridge * change**2).sum(axis=1)
        noise = penalised / np.maximum(mass - 1, 1)
        expected = (_TAILS * usual + change**2) / (_TAILS + 1)
        ridge = noise[:, None] / expected + jitter[:, None]
    beta, negligible = prior + change, _NEGLIGIBLE * np.sqrt(noise) + 1e-9 * np.sqrt(yy / mass)
    beta[np.abs(beta) <= negligible[:, None]] = 0
    return _Models(beta / scale, local.scale, noise), squared_error(beta)


def _terms(first_node: int, inputs: Inputs, local: Design, models: _Models) -> np.ndarray:
    used = node, which = np.nonzero(models.slope)
    reach = _REACH * (local.high[used] - local.low[used])
    terms = np.empty(len(node), TERM)
    terms["node"], terms["coefficient"] = first_node + node, models.slope[used]
    terms["feature"], terms["category"] = inputs.feature[which], inputs.category[which]
    terms["center"] = local.center[used]
    terms["low"], terms["high"] = local.low[used] - reach, local.high[used] + reach
    return terms


def _nodes(tree: Tree, start: int, stop: int) -> Tree:
    """A level of the tree, with the subsets of the whole."""
    return Tree._make(array[start:stop] for array in tree)._replace(subsets=tree.subsets)
