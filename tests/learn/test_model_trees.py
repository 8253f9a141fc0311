from dataclasses import replace

import numpy as np
import pytest

import treeserve
from tests.learn import twins
from tests.learn.twins import random_dataset
from treeserve.learn.linear import search
from treeserve.learn.options import Options
from treeserve.learn.training import fit


def bent(seed, n_rows, **shape):
    data = random_dataset(seed, n_rows, n_classes=0, **shape)
    return replace(data, y=data.y + 12 * np.abs(np.nan_to_num(data.x[:, seed % 2]) - 0.2))


def least_squares(data, weight):
    """With a missing number taken as the whole table's mean."""
    numbers = data.x[:, :3]
    known = ~np.isnan(numbers)
    means = data.weight @ np.nan_to_num(numbers) / (data.weight @ known)
    columns = [np.ones(len(data)), *np.where(known, numbers, means).T]
    for at, column in enumerate(data.schema.features):
        columns += [data.x[:, at] == code for code in range(len(column.categories))]
    root = np.sqrt(weight)
    design, y = np.column_stack(columns) * root[:, None], data.y * root
    return ((design @ np.linalg.lstsq(design, y)[0] - y) ** 2).sum()


@pytest.mark.parametrize("seed", range(8))
def test_a_split_matches_brute_force_over_the_same_cuts(seed):
    shape = {"missing": 0.1, "categories": ()} if seed % 2 else {"categories": (2,)}
    data = bent(seed, 400, weighted=seed > 3, **shape)
    # With so few distinct values every cut is among those tried.
    numbers = np.clip(np.round(data.x[:, :2] * 1.5), -2, 2)
    data = replace(data, x=np.column_stack([numbers, data.x[:, 2:]]))
    options = Options(algorithm="model-tree", pruning="none", max_depth=1, min_samples_leaf=20)
    reach = twins.rows_by_node(fit(data, options).trees[0], data)
    best = min(
        least_squares(data, data.weight * left) + least_squares(data, data.weight * ~left)
        for column, values in zip(data.schema.features, data.x.T, strict=True)
        for left in twins.partitions(values, column.is_categorical)
        if min(data.weight @ left, data.weight @ ~left) >= 20
    )
    assert least_squares(data, reach[1]) + least_squares(data, reach[2]) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(3))
def test_a_piecewise_linear_function_is_recovered(seed):
    def truth(x):
        return np.where(x[:, 0] <= 0.37, 3 * x[:, 1] - x[:, 2], 5 - 2 * x[:, 1] + 4 * x[:, 0])

    x, fresh = np.random.default_rng(seed).random((2, 100 * search.N_CUTS, 4))
    fresh = fresh[np.abs(fresh[:, 0] - 0.37) > 0.01]
    model = treeserve.train(x, truth(x), algorithm="model-tree")
    tree = model.trees[0]
    assert model.n_leaves == 2
    assert tree.threshold[0] == pytest.approx(0.37, abs=0.005)
    assert tree.terms["feature"].tolist() == [1, 2, 0, 1]
    np.testing.assert_allclose(tree.terms["coefficient"], [3, -1, 4, -2], atol=1e-6)
    np.testing.assert_allclose(model.predict(fresh), truth(fresh), atol=1e-6)


def gap_means_zero(rng, x):
    is_gap = rng.random(len(x)) < 0.17
    x[:, 0] = np.where(is_gap, np.nan, 6 + 1.5 * x[:, 0])
    return np.nan_to_num(x[:, 0])


def gap_is_a_step(rng, x):
    x[rng.random(len(x)) < 0.3, 0] = np.nan
    return 10 * np.isnan(x[:, 0]) + 2 * x[:, 1]


def code_for_unknown(rng, x):
    x[rng.random(len(x)) < 0.1, 0] = -999
    return np.where(x[:, 0] == -999, 0, 3 * x[:, 0]) + x[:, 1]


def steep_tail(rng, x):
    return 5 * np.maximum(x[:, 0] - 1, 0) + x[:, 1]


@pytest.mark.parametrize("truth", [gap_means_zero, gap_is_a_step, code_for_unknown, steep_tail])
@pytest.mark.parametrize("seed", range(3))
def test_two_regimes_are_learned_to_within_the_noise(truth, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3400, 6))
    y = truth(rng, x)
    model = treeserve.train(x[:400], y[:400] + rng.normal(0, 0.3, 400), algorithm="model-tree")
    assert np.sqrt(np.mean((model.predict(x[400:]) - y[400:]) ** 2)) < 0.2


def test_a_weight_is_so_many_copies():
    data = bent(0, 500, weighted=True)
    copies = data.take(np.repeat(np.arange(500), data.weight.astype(int)))
    options = Options(algorithm="model-tree", pruning="none")
    weighted, repeated = (
        fit(data, options),
        fit(replace(copies, weight=np.ones(len(copies))), options),
    )
    assert twins.outline(weighted.trees[0]) == twins.outline(repeated.trees[0]) != "leaf"
    np.testing.assert_allclose(weighted.outputs(data.x), repeated.outputs(data.x), atol=1e-6)


def test_a_category_can_change_the_slope():
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=600), rng.integers(3, size=600)
    table, y = {"x": x, "kind": np.array(list("abc"))[kind]}, x * np.array([2, -1, 5])[kind] + kind
    model = treeserve.train(table, y, algorithm="model-tree")
    assert model.n_leaves == 3
    np.testing.assert_allclose(model.predict(table), y, atol=1e-5)


def test_collinear_constant_missing_and_huge_inputs_do_no_harm():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    table = {
        "x": x + 1e9,
        "twice": 2 * x,
        "huge": x * 1e200,
        "largest": x * 1e307,
        "least": x * 1e-310,
        "flat": np.ones(300),
        "gappy": np.where(rng.random(300) < 0.5, np.nan, rng.random(300)),
    }
    model = treeserve.train(table, 3 * x + rng.normal(0, 0.1, 300), algorithm="model-tree")
    np.testing.assert_allclose(model.predict(table), 3 * x, atol=0.1)
    for wild in (1e300, -1e300, None):
        assert abs(model.predict(dict.fromkeys(table, wild))[0]) < 20


def test_in_a_wide_table_the_inputs_that_matter_are_found():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 120))
    y = 2 * x[:, 77] - x[:, 101] + 6 * (x[:, 55] > 0) + rng.normal(0, 0.1, 800)
    model = treeserve.train(x[:600], y[:600], algorithm="model-tree")
    assert np.median(np.abs(model.predict(x[600:]) - y[600:])) < 0.15
