from dataclasses import replace

import numpy as np
import pytest

from tests.learn import twins
from tests.learn.twins import nested, outline, random_dataset
from treeserve.learn.options import Options, settle
from treeserve.learn.pruning import methods
from treeserve.learn.pruning.ladder import by_weakest_link
from treeserve.learn.pruning.optimal import BestOfEachSize
from treeserve.learn.sample import Sample
from treeserve.learn.single import fit_tree, grow_trees
from treeserve.trees.invariants import check

CLASSIFIERS = ["cart", "c45", "id3"]
LEARNERS = [*CLASSIFIERS, "regression", "model-tree"]


class Case:
    """A grown tree with its node statistics worked out again from the rows."""

    def __init__(self, learner, seed, n_rows=90):
        n_classes = 3 if learner in CLASSIFIERS else 0
        shape = {"n_classes": n_classes, "missing": 0.1 * (seed % 2), "weighted": seed % 3 == 0}
        whole = random_dataset(seed, n_rows + 60, **shape)
        self.data, self.held = whole.take(np.arange(n_rows)), whole.take(np.arange(-60, 0))
        self.options = Options(algorithm=learner.replace("regression", "cart"))
        if learner == "model-tree":
            self.data = replace(
                self.data, y=self.data.y + 9 * np.sin(3 * np.nan_to_num(self.data.x[:, 0]))
            )
            self.options = replace(self.options, min_samples_leaf=8)
        self.sample = Sample.of(self.data)
        (self.grown,) = grow_trees(self.settled(), self.sample, [self.sample])
        self.tree, self.twin = self.grown.tree, nested(self.grown.tree)
        self.reach = twins.rows_by_node(self.tree, self.data)
        self.counts = self.reach @ (self.data.y[:, None] == np.arange(3))
        self.errors = self.counts.sum(axis=1) - self.counts.max(axis=1)

    def settled(self, **options):
        return settle(replace(self.options, **options), self.data.schema.task)

    def fit(self, **options):
        fitted = fit_tree(self.sample, self.settled(**options), Sample.of(self.held))
        check(fitted.predictor(self.data.schema))
        return fitted

    def pruned(self, **options):
        return outline(self.fit(**options).trees[0])

    def impurities(self, criterion=None):
        if self.options.algorithm == "model-tree":
            return twins.held_out_losses(self.tree, self.data)
        criterion = criterion or self.settled().criterion
        return np.array([twins.impurity(self.data.y, part, criterion) for part in self.reach])


def cases(learners, seeds=4, **sizes):
    @pytest.fixture(params=[(name, seed) for name in learners for seed in range(seeds)], ids=str)
    def case(request):
        return Case(*request.param, **sizes)

    return case


any_case, classifier, small = cases(LEARNERS), cases(CLASSIFIERS, 6), cases(LEARNERS[:4], n_rows=18)


def test_cost_complexity_follows_the_weakest_links(any_case):
    case = any_case
    sequence = twins.weakest_links(case.twin, case.impurities() / case.data.weight.sum())
    steps = case.fit(pruning="cost-complexity", alpha=0).pruning_steps
    assert [step.leaves for step in steps] == [len(twin.leaves()) for _, twin in sequence]
    np.testing.assert_allclose([s.parameter for s in steps], [a for a, _ in sequence], atol=1e-9)
    alpha, twin = sequence[len(sequence) // 2]
    assert case.pruned(pruning="cost-complexity", alpha=alpha) == outline(case.tree, twin)


@pytest.mark.parametrize("alpha", [0, 0.005, 0.02, 0.1])
def test_cost_complexity_on_misclassification(classifier, alpha):
    cost = classifier.errors / classifier.data.weight.sum() + alpha
    expected = outline(classifier.tree, twins.bottom_up(classifier.twin, cost))
    options = {"pruning": "cost-complexity", "risk": "misclassification", "alpha": alpha}
    assert classifier.pruned(**options) == expected


def test_every_step_of_the_ladder_is_the_smallest_best_of_all_prunings(small):
    risk = small.impurities()
    ladder = by_weakest_link(small.tree, risk)
    everything = [(risk[leaves].sum(), len(leaves)) for leaves in twins.all_prunings(small.twin)]
    alphas = np.concatenate([ladder.rungs, ladder.rungs * 0.999, [0]])
    for alpha, size in zip(alphas, ladder.leaves(alphas), strict=True):
        least = min(total + alpha * n for total, n in everything)
        assert size == min(n for total, n in everything if total + alpha * n <= least + 1e-9)


@pytest.mark.parametrize("learner", ["cart", "regression"])
@pytest.mark.parametrize("one_standard_error", [False, True])
def test_cross_validation_picks_the_alpha_that_refits_do(learner, one_standard_error):
    case = Case(learner, seed=2)
    fitted = case.fit(folds=4, one_standard_error=one_standard_error)
    alphas, data, losses = [step.parameter for step in fitted.pruning_steps], case.data, []
    for alpha in [*np.sqrt(np.multiply(alphas[:-1], alphas[1:])), 1e9]:
        loss = np.empty(len(data))
        for held in case.sample.folds(4, seed=0):
            refit = fit_tree(Sample.of(data.take(~held)), case.settled(alpha=alpha))
            truth = np.eye(3)[data.y.astype(int)] if data.schema.classes else data.y[:, None]
            outputs = refit.predictor(data.schema).outputs(data.x[held])
            loss[held] = ((outputs - truth[held]) ** 2).sum(axis=1)
        losses.append(loss)
    means = np.mean(losses, axis=1)
    allowance = one_standard_error * np.std(losses[means.argmin()]) / np.sqrt(len(data))
    chosen = np.flatnonzero(means <= means.min() + allowance + 1e-12)[-1]
    np.testing.assert_allclose([step.held_out_loss for step in fitted.pruning_steps], means)
    assert fitted.trees[0].n_leaves == fitted.pruning_steps[chosen].leaves


@pytest.mark.parametrize("alpha", [1.0, 4.0])
def test_entropy_loss(classifier, alpha):
    expected = twins.bottom_up(classifier.twin, classifier.impurities("entropy") + alpha)
    assert classifier.pruned(pruning="entropy-loss", alpha=alpha) == outline(
        classifier.tree, expected
    )


def test_reduced_error(any_case):
    expected = twins.bottom_up(any_case.twin, twins.held_out_losses(any_case.tree, any_case.held))
    assert any_case.pruned(pruning="reduced-error") == outline(any_case.tree, expected)


def test_pessimistic(classifier):
    def should_cut(split):
        n, leaves = classifier.counts[split.at].sum(), split.leaves()
        errors = classifier.errors[leaves].sum() + len(leaves) / 2
        return (
            classifier.errors[split.at] + 0.5
            <= errors + np.sqrt(errors * max(n - errors, 0) / n) + 1e-9
        )

    expected = twins.top_down(classifier.twin, should_cut)
    assert classifier.pruned(pruning="pessimistic") == outline(classifier.tree, expected)


@pytest.mark.parametrize("m", [None, 8])
def test_minimum_error(classifier, m):
    prior = classifier.counts[0] / classifier.counts[0].sum() if m else 1 / 3
    expected, _ = twins.backed_up_error(classifier.twin, classifier.counts, m or 3, prior)
    pruned = classifier.pruned(pruning="minimum-error", prior_weight=m)
    assert pruned == outline(classifier.tree, expected)


def test_critical_value(any_case):
    case, score = any_case, any_case.grown.score

    def at(value):
        return twins.top_down(
            case.twin, lambda node: all(score[s.at] < value - 1e-11 for s in node.splits())
        )

    values = [*sorted(score[score > -np.inf]), np.inf]
    middle = values[(len(values) - 1) // 2]
    assert case.pruned(pruning="critical-value", critical_value=middle) == outline(
        case.tree, at(middle)
    )
    losses = twins.held_out_losses(case.tree, case.held)
    best = min(
        reversed([at(value) for value in values]), key=lambda t: round(losses[t.leaves()].sum(), 8)
    )
    assert case.pruned(pruning="critical-value") == outline(case.tree, best)


def test_optimal_matches_enumeration(small):
    risk = small.errors if small.data.schema.classes else small.impurities()
    least = np.full(small.tree.n_leaves, np.inf)
    for leaves in twins.all_prunings(small.twin):
        least[len(leaves) - 1] = min(least[len(leaves) - 1], risk[leaves].sum())
    other = np.random.default_rng(0).random(len(risk))
    best = BestOfEachSize(small.tree, risk, other, len(least))
    np.testing.assert_allclose(best.risk, least, atol=1e-9)
    for size in np.flatnonzero(np.isfinite(least)) + 1:
        marked = best.marked(size)
        leaves = twins.top_down(small.twin, lambda split, marked=marked: marked[split.at]).leaves()
        assert len(leaves) == size
        assert risk[leaves].sum() == pytest.approx(least[size - 1])
        assert other[leaves].sum() == pytest.approx(best.other_loss[size - 1])


def test_no_cost_complexity_tree_beats_optimal_at_its_size(any_case):
    options = {"risk": "misclassification" if any_case.data.schema.classes else "impurity"}
    for step in any_case.fit(pruning="cost-complexity", alpha=0, **options).pruning_steps[::3]:
        fitted = any_case.fit(pruning="optimal", max_leaves=step.leaves)
        (chosen,) = (each for each in fitted.pruning_steps if each.chosen)
        assert fitted.trees[0].n_leaves == chosen.leaves <= step.leaves
        assert chosen.training_loss <= step.training_loss + 1e-12


def test_optimal_finds_the_smallest_tree_with_an_accuracy():
    case = Case("cart", seed=2)

    def accuracy(**options):
        model = case.fit(pruning="optimal", **options).predictor(case.data.schema)
        return (model.predictions(case.data.x) == case.data.y).mean(), model.n_leaves

    reached, size = accuracy(min_accuracy=0.8)
    assert reached >= 0.8 > accuracy(max_leaves=size - 1)[0]


@pytest.mark.parametrize("most_tried", [2048, 3])
def test_optimal_chooses_its_size_on_held_out_rows(any_case, most_tried, monkeypatch):
    monkeypatch.setattr(methods, "_MOST_SIZES_TRIED", most_tried)
    fitted = any_case.fit(pruning="optimal")
    tree, held = fitted.trees[0], any_case.held
    loss = twins.held_out_losses(tree, held)[tree.n_children == 0].sum() / held.weight.sum()
    assert loss == pytest.approx(min(step.held_out_loss for step in fitted.pruning_steps))


@pytest.mark.parametrize(("confidence", "raises"), [(0.25, True), (0.05, True), (0.25, False)])
def test_error_based(classifier, confidence, raises):
    case = classifier
    expected = twins.error_based(case.tree, case.twin, case.data, confidence, raises)
    pruned = case.pruned(pruning="error-based", confidence=confidence, subtree_raising=raises)
    assert pruned == outline(case.tree, expected)


@pytest.mark.parametrize("least", [0, 0.02])
def test_a_split_must_gain_on_held_out_rows(any_case, least):
    losses = twins.held_out_losses(any_case.tree, any_case.held) / any_case.held.weight.sum()

    def should_cut(split):
        return losses[split.at] - sum(losses[child.at] for child in split.children) <= least + 1e-9

    expected = outline(any_case.tree, twins.top_down(any_case.twin, should_cut))
    assert any_case.pruned(pruning="none", min_validation_gain=least) == expected


@pytest.mark.parametrize("learner", [*CLASSIFIERS, "regression"])
@pytest.mark.parametrize("seed", range(4))
def test_folds_that_grow_side_by_side_are_those_grown_alone(learner, seed):
    n_classes = 3 if learner in CLASSIFIERS else 0
    # 28 categories are too many for C4.5's average in the smaller folds only.
    data = random_dataset(seed, 120, n_classes, 0.1 * (seed % 2), (4, 28), weighted=seed == 3)
    options = settle(Options(algorithm=learner.replace("regression", "cart")), data.schema.task)
    sample, rng = Sample.of(data), np.random.default_rng(seed)
    folds = [sample.only(rng.random(120) < share) for share in (0.9, 0.9, 0.6, 0.6, 0.6, 1)]
    for fold, together in zip(folds, grow_trees(options, sample, folds), strict=True):
        (alone,) = grow_trees(options, sample, [fold])
        assert outline(together.tree) == outline(alone.tree)
        np.testing.assert_allclose(together.tree.value, alone.tree.value)
        np.testing.assert_allclose(together.impurity, alone.impurity, atol=1e-9)
