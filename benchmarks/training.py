"""`treeserve.train` beside other learners: one core, 20 numeric columns, two classes."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from benchmarks.contest import Table, compare, compare_predicting, contest, fit_tenth, growth
from benchmarks.harness import ROOT, Result, run_measured
from benchmarks.selection import selection


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    options: dict
    peers: dict[str, dict]
    targets: dict[str, float]
    predict_target: float | None = None


# One round of squared-error boosting at full rate is a CART tree: on two classes, variance ranks
# splits as Gini does. YDF counts the root as a level.
ONE_ROUND = {"rounds": 1, "learning_rate": 1, "max_depth": 10, "reg_lambda": 0}
SCIKIT_TREE = {"estimator": "DecisionTreeClassifier"}
YDF_TREE = {"learner": "CartLearner", "min_examples": 1, "validation_ratio": 0.0}
DEPTH_10 = {
    "scikit-learn": {**SCIKIT_TREE, "max_depth": 10},
    "YDF": {**YDF_TREE, "max_depth": 11},
    "XGBoost, exact": {**ONE_ROUND, "tree_method": "exact"},
    "XGBoost, binned": {**ONE_ROUND, "tree_method": "hist"},
    "LightGBM": {**ONE_ROUND, "num_leaves": 1024, "min_data_in_leaf": 1},
}
FULL_DEPTH = {"scikit-learn": SCIKIT_TREE, "YDF": {**YDF_TREE, "max_depth": -1}}
FORESTS = {
    "scikit-learn": {"estimator": "RandomForestClassifier"},
    "YDF": {
        "learner": "RandomForestLearner",
        "num_trees": 100,
        "max_depth": -1,
        "min_examples": 1,
        "compute_oob_performances": False,
    },
}
BOOSTERS = {
    "LightGBM": {"rounds": 100, "objective": "binary"},
    "XGBoost": {
        "rounds": 100,
        "objective": "binary:logistic",
        "tree_method": "hist",
        "learning_rate": 0.1,
    },
    "scikit-learn": {"estimator": "HistGradientBoostingClassifier"},
}
UNPRUNED = {"algorithm": "cart", "pruning": "none"}

WORKLOADS = [
    Workload(
        "CART, depth 10",
        100_000,
        {**UNPRUNED, "max_depth": 10},
        DEPTH_10,
        dict.fromkeys(DEPTH_10, 2) | {"scikit-learn": 15},
    ),
    Workload(
        "CART, depth 10",
        1_000_000,
        {**UNPRUNED, "max_depth": 10},
        DEPTH_10,
        {"scikit-learn": 15, "LightGBM": 1},
    ),
    Workload("CART, full depth", 100_000, UNPRUNED, FULL_DEPTH, {"scikit-learn": 15, "YDF": 5}),
    Workload(  # as deep as rpart can go
        "CART, depth 30", 100_000, {**UNPRUNED, "max_depth": 30}, {"rpart": {}}, {"rpart": 5}
    ),
    Workload(
        "CART, 10-fold pruning",
        100_000,
        {"algorithm": "cart", "folds": 10, "risk": "misclassification"},
        {"rpart": {"folds": 10}},
        {"rpart": 5},
    ),
    Workload(
        "C4.5, pruned",
        100_000,
        {"algorithm": "c45"},
        {"J48": {}, "C5.0": {}},
        {"J48": 15, "C5.0": 4},
    ),
    Workload(
        "Forest of 100",
        30_000,
        {"algorithm": "forest", "trees": 100},
        FORESTS,
        {"scikit-learn": 4, "YDF": 2},
    ),
    Workload(
        "Boosting, 100 rounds",
        100_000,
        {"algorithm": "boosting", "trees": 100},
        BOOSTERS,
        dict.fromkeys(BOOSTERS, 1),
        predict_target=2,
    ),
]


def run() -> Iterator[Result]:
    for workload in WORKLOADS:
        table = Table(selection.rows(workload.rows))
        name = f"{workload.name}, {table.rows:,} rows"
        if selection.wants(name):
            yield from _race(name, table, workload)
    for algorithm in "cart", "auto":
        if selection.wants(name := f"First run, {algorithm}: compile, train and predict"):
            yield _first_run(name, algorithm)


def _race(name: str, table: Table, workload: Workload) -> Iterator[Result]:
    tenth = fit_tenth(table, workload.options)
    with contest(table) as field:
        ours = field.fit("treeserve", workload.options)
        for peer, settings in workload.peers.items():
            theirs = field.fit(peer, settings)
            yield compare(name, ours, peer, theirs, workload.targets.get(peer))
            if theirs and workload.predict_target:
                yield compare_predicting(name, ours, peer, theirs, workload.predict_target)
    limit, remark = 4 * table.megabytes, "the table and the model included"
    yield Result(f"{name}: peak memory", ours.peak_mb, "MB", "4 tables", limit, 1, remark=remark)
    yield growth(name, tenth, ours)


def _first_run(name: str, algorithm: str) -> Result:
    table = str(ROOT / "service" / "treeserve" / "demo" / "penguins.csv")
    train = f"treeserve.train({table!r}, 'species', algorithm={algorithm!r})"
    script = f"import treeserve; {train}.predict({table!r})"
    with TemporaryDirectory() as empty:
        environment = {**os.environ, "NUMBA_CACHE_DIR": empty}
        seconds, peak_mb = run_measured([sys.executable, "-c", script], env=environment)
    return Result(name, seconds, "s", "limit", 30, 1, peak_mb)
