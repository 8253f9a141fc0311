"""`treeserve.train`: options, costs, auto and held-out scores."""

from dataclasses import replace

import numpy as np
import pytest

import treeserve
from tests.learn.twins import random_dataset
from treeserve import Registry, TreeserveError
from treeserve.learn import auto, parallel
from treeserve.learn.options import Options
from treeserve.learn.sample import Sample
from treeserve.learn.training import fit

LOANS = {"x": [0] * 100 + [1] * 100, "y": ["good"] * 170 + ["bad"] * 30}
PAYOFF = {"lend": {"good": 1, "bad": -4}, "refuse": {"good": 0, "bad": 0}}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"max_depth": 1.5}, "max_depth cannot be 1.5"),
        ({"algorithm": "c50"}, "Must be one of"),
        ({"algorithm": "cart", "confidence": 0.1}, "it is for error-based pruning"),
        ({"algorithm": "c45", "alpha": 0.1}, "alpha does not apply to c45"),
        ({"algorithm": "cart", "trees": 5}, "it is for forest"),
        ({"trees": 5}, "it is for forest"),
        ({"algorithm": "forest", "pruning": "optimal"}, "pruning does not apply to forest"),
        ({"algorithm": "model-tree"}, "is for regression"),
        ({"algorithm": "cart", "criterion": "gain-ratio"}, "gini or entropy"),
        ({"algorithm": "cart", "validation_fraction": 0.2}, "Nothing here uses held-out rows"),
        ({"algorithm": "cart", "alpha": 0.1, "folds": 3}, "no cross-validation"),
        ({"pruning": "optimal", "min_accuracy": 0.99}, "even the whole tree"),
        ({"class_weight": {"god": 2}}, "'god' is not one of the classes"),
        ({"class_weight": "bad=0"}, "above 0"),
        ({"class_weight": "lots"}, "`balanced`"),
        ({"payoff": {"lend": {"good": 1}}}, "no value for the class 'bad'"),
        ({"pruning": "reduced-error", "validation": {"z": [1], "y": ["bad"]}}, "validation table"),
    ],
)
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises(TreeserveError, match=cause):
        treeserve.train(LOANS, "y", **options)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "c45"},
        {"pruning": "pessimistic"},
        {"class_weight": "balanced"},
        {"payoff": PAYOFF},
    ],
)
def test_what_counts_classes_is_refused_for_numbers(options):
    with pytest.raises(TreeserveError, match=r"classification|regression"):
        fit(random_dataset(0, n_classes=0), Options(**options))


@pytest.mark.parametrize("given", [{"bad": 7}, "BAD=7", "bad=14, good=2"])
def test_class_weights_tilt_the_answer_but_not_the_sizes(given):
    model = treeserve.train(LOANS, "y", algorithm="c45", class_weight=given, min_samples_leaf=100)
    np.testing.assert_allclose(model.predict_proba({"x": [1]}), [[0.75, 0.25]])
    assert model.trees[0].weight.tolist() == [200, 100, 100]


def test_balanced_classes_weigh_the_same():
    model = treeserve.train(LOANS, "y", algorithm="cart", class_weight="balanced")
    np.testing.assert_allclose(model.trees[0].value[0], 0.5)


@pytest.mark.parametrize("from_file", [False, True])
def test_a_payoff_table_is_stored_and_names_the_best_action(from_file, tmp_path):
    (tmp_path / "payoff.csv").write_text("action;good;bad\nlend;1;-4\nrefuse;0;0\n")
    payoff = tmp_path / "payoff.csv" if from_file else PAYOFF
    Registry(tmp_path).add("loans", treeserve.train(LOANS, "y", algorithm="cart", payoff=payoff))
    model = Registry(tmp_path).load("loans")
    actions, values = model.decide({"x": [0, 1]})
    assert model.predict({"x": [0, 1]}).tolist() == ["good", "good"]
    assert (actions.tolist(), values.tolist()) == (["lend", "refuse"], [1, 0])


def test_a_tree_uses_every_row_unless_its_pruning_holds_some_out():
    data = random_dataset(0, 200)
    held_out = {"pruning": "reduced-error"}
    for options, rows in [
        ({}, 200),
        (held_out, 150),
        (held_out | {"validation_fraction": 0.5}, 100),
    ]:
        assert fit(data, Options(**options)).trees[0].weight[0] == pytest.approx(rows)


@pytest.mark.parametrize("form", [tuple, list])
def test_validation_rows_can_come_with_their_targets_beside_them(form):
    x = np.arange(40.0)[:, None]
    options = {"algorithm": "cart", "pruning": "reduced-error"}
    assert (
        treeserve.train(x, x[:, 0] > 30, validation=form([x, x[:, 0] > 30]), **options).n_leaves
        == 2
    )
    assert (
        treeserve.train(x, x[:, 0] > 30, validation=form([x, x[:, 0] < 3]), **options).n_leaves == 1
    )


def test_folds_and_hold_outs_are_stratified_and_seeded():
    sample = Sample.of(random_dataset(0, 300))
    folds = sample.folds(10, seed=1)
    assert (np.sum(folds, axis=0) == 1).all()
    assert {tuple(np.bincount(sample.y[held].astype(int))) for held in folds} == {(10, 10, 10)}
    assert np.bincount(sample.y[sample.hold_out(0.25, 1)[1].rows].astype(int)).tolist() == [25] * 3
    assert np.array_equal(folds, sample.folds(10, seed=1))
    assert not np.array_equal(folds, sample.folds(10, seed=2))


@pytest.mark.parametrize("algorithm", ["auto", "cart", "forest", "boosting", "distilled"])
def test_the_number_of_jobs_changes_nothing(algorithm, monkeypatch):
    monkeypatch.setattr(parallel, "_FEWEST_CELLS", 0)
    data = random_dataset(0, 200, missing=0.1)
    options = Options(algorithm=algorithm, trees=None if algorithm in ("auto", "cart") else 6)
    one, three = (fit(data, replace(options, jobs=jobs)) for jobs in (1, 3))
    np.testing.assert_equal(one.trees, three.trees)


@pytest.mark.parametrize("algorithm", ["auto", "id3", "forest", "boosting", "distilled"])
def test_the_score_comes_from_unseen_rows(algorithm):
    data = random_dataset(0, 300, n_classes=2)
    noise = replace(data, y=np.random.default_rng(0).permutation(data.y))
    options = Options(algorithm=algorithm, trees=None if algorithm in ("auto", "id3") else 15)
    assert fit(noise, options, score=True).card.scores.metrics["accuracy"] < 0.6


def test_a_score_is_made_only_on_request():
    assert treeserve.train(LOANS, "y").card.scores is None
    assert treeserve.train(LOANS, "y", score=True).card.scores.baseline["accuracy"] == 0.85


def test_auto_takes_a_model_tree_for_a_slope_and_says_what_it_tried():
    x = np.random.default_rng(0).random((300, 2))
    card = treeserve.train(x, 3 * x[:, 0] - x[:, 1]).card
    assert card.algorithm == "model-tree"
    assert {trial.options["algorithm"] for trial in card.trials} == {"cart", "model-tree"}
    assert [trial.chosen for trial in card.trials].count(True) == 1
    assert min(card.trials, key=lambda trial: trial.loss).chosen


def test_auto_takes_cart_for_numbers_only_on_a_clear_lead():
    def trials(seed, truth):
        rng = np.random.default_rng(seed)
        x = rng.random((200, 3))
        return treeserve.train(x, truth(x) + rng.normal(0, 0.1, 200)).card.trials

    for seed in range(3):  # these steps are too small for a model tree's leaves
        cart, _ = trials(seed, lambda x: 5.0 * (x[:, 0] > 0.95) - 5.0 * (x[:, 0] < 0.05))
        assert cart.chosen
    on_noise = [trials(seed, lambda x: 0) for seed in range(12)]
    assert any(cart.loss < linear.loss and linear.chosen for cart, linear in on_noise)


@pytest.mark.parametrize(
    ("options", "pruning"),
    [
        ({"pruning": "pessimistic"}, "pessimistic"),
        ({"max_leaves": 4}, "optimal"),
        ({"confidence": 0.1}, "error-based"),
        ({"alpha": 0.01}, "cost-complexity"),
    ],
)
def test_auto_tries_only_what_can_take_the_given_options(options, pruning):
    card = fit(random_dataset(0), Options(**options)).card
    assert {card.pruning, *(trial.options["pruning"] for trial in card.trials)} == {pruning}


def test_auto_tries_on_a_sample_of_a_large_table_and_then_uses_it_all(monkeypatch):
    monkeypatch.setattr(auto, "_MOST_ROWS", 100)
    model = fit(random_dataset(0, 400), Options())
    assert model.trees[0].weight[0] == 400
    assert "sample of 100 rows" in model.card.notes[0]
