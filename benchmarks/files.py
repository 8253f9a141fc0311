"""Whole commands on CSV files, and reading tables, beside pandas and scikit-learn."""

import compileall
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

import treeserve
from benchmarks.harness import Result, best_seconds, run_measured
from benchmarks.selection import selection
from treeserve.data.prepare import prepare
from treeserve.exchange.scikit import from_sklearn

PEER = "pandas + scikit-learn"
NAMES = [f"x{at}" for at in range(20)]
TREESERVE = [sys.executable, "-m", "treeserve"]
ONE_TREE = ["--algorithm", "cart", "--pruning", "none", "--no-score"]
TRAIN_SCRIPT = """
import sys, joblib, pandas
from sklearn.tree import DecisionTreeClassifier
table = pandas.read_csv(sys.argv[1])
labels = table.pop("y")
joblib.dump(DecisionTreeClassifier().fit(table, labels), "trained.joblib")
"""
PREDICT_SCRIPT = """
import sys, joblib, pandas
model = joblib.load("model.joblib")
labels = model.predict(pandas.read_csv(sys.argv[1])[model.feature_names_in_])
pandas.DataFrame({"prediction": labels}).to_csv("theirs.csv", index=False)
"""
ONLY_PARSE = "import sys, pyarrow.csv; pyarrow.csv.read_csv(sys.argv[1])"


def run() -> Iterator[Result]:
    # An install compiles a package to bytecode, as it did the peers. A checkout may have none.
    compileall.compile_dir(Path(treeserve.__file__).parent, quiet=1)
    most = selection.rows(1_000_000)
    x, y = make_classification(most, 20, n_informative=12, flip_y=0.05, random_state=0)
    frame = pd.DataFrame(x, columns=NAMES)
    peer = DecisionTreeClassifier(max_leaf_nodes=500, random_state=0).fit(
        frame[:20_000], y[:20_000]
    )
    model = from_sklearn(peer)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        joblib.dump(peer, folder / "model.joblib")
        treeserve.Registry(folder / "models").add("model", model)
        for rows, target in [(1_000, 2), (10_000, None)]:
            yield from _train(_saved(frame[:rows].assign(y=y[:rows]), folder), rows, target)
        for rows in (most // 50, most // 10):
            yield _read(_saved(frame[:rows].assign(y=y[:rows]), folder), rows)
        yield _predict(_saved(frame[: most // 10], folder), f"{most // 10:,}-row CSV", None)
        for digits, table in [("4 decimals", frame.round(4)), ("17 digits", frame)]:
            path, what = _saved(table.assign(y=y), folder), f"{most:,}-row CSV, {digits}"
            yield _predict(path, what, 3)
            yield _memory(path, what, x.nbytes)
    for rows in (1, 1_000, most):
        yield from _in_memory(model, peer, frame[:rows])


def _saved(frame: pd.DataFrame, folder: Path) -> Path:
    pyarrow.csv.write_csv(pa.table(frame), folder / "table.csv")
    return folder / "table.csv"


def _race(workload: str, ours: list, script: str, path: Path, target: float | None) -> Result:
    """The best of three runs each, in turns. The first may also compile."""
    commands = [*TREESERVE, *ours, "--registry", "models"], [sys.executable, "-c", script, path]
    turns = [[run_measured(command, cwd=path.parent) for command in commands] for _ in range(3)]
    (seconds, peak), (theirs, their_peak) = map(min, zip(*turns, strict=True))
    return Result(workload, seconds, "s", PEER, theirs, target, peak, f"peer {their_peak:.0f} MB")


def _train(path: Path, rows: int, target: float | None) -> Iterator[Result]:
    """By default treeserve also tunes and scores its tree, which the script does not."""
    command, what = ["train", path, "--target", "y", "--name", "trained"], f"{rows:,}-row CSV"
    yield _race(f"train, {what}", command, TRAIN_SCRIPT, path, target)
    yield _race(f"train, {what}, one unpruned tree", command + ONE_TREE, TRAIN_SCRIPT, path, None)


def _predict(path: Path, what: str, target: float | None) -> Result:
    command = ["predict", "model", path, "-o", "ours.csv"]
    result = _race(f"predict, {what}", command, PREDICT_SCRIPT, path, target)
    assert path.with_name("ours.csv").read_bytes() == path.with_name("theirs.csv").read_bytes()
    floor = min(run_measured([sys.executable, "-c", ONLY_PARSE, path])[0] for _ in range(3))
    return replace(result, remark=f"{result.remark}; Arrow alone parses it in {floor:.2f} s")


def _memory(path: Path, what: str, table_bytes: int) -> Result:
    """Peak memory in training one tree, over that for a file of a thousand rows."""
    with path.open("rb") as file:
        path.with_name("head.csv").write_bytes(b"".join(islice(file, 1001)))
    options = [*ONE_TREE, "--max-depth", 10]
    command = [*TREESERVE, "train", "--target", "y", "--name", "trained", "--registry", "models"]
    _, base, peak = (  # the first run may compile
        run_measured([*command, *options, name], cwd=path.parent)[1]
        for name in ("head.csv", "head.csv", path.name)
    )
    limit, remark = 4 * table_bytes / 2**20, f"over {base:.0f} MB for 1,000 rows"
    return Result(f"train, {what}: memory", peak - base, "MB", "4 tables", limit, 1, peak, remark)


def _read(path: Path, rows: int) -> Result:
    np.testing.assert_allclose(prepare(path, "y").x, pd.read_csv(path)[NAMES], atol=1e-12)
    ours, theirs = best_seconds(lambda: prepare(path, "y")), best_seconds(lambda: pd.read_csv(path))
    return Result(f"read and encode a {rows:,}-row CSV", ours, "s", "pandas", theirs)


def _in_memory(model, peer, frame: pd.DataFrame) -> Iterator[Result]:
    table = pa.table(frame)
    for kind, data, for_peer in [
        ("pandas", frame, lambda: frame),
        ("Arrow", table, table.to_pandas),
    ]:
        np.testing.assert_array_equal(model.predict(data), peer.predict(for_peer()))
        ours = best_seconds(lambda data=data: model.predict(data), 0.5)
        theirs = best_seconds(lambda for_peer=for_peer: peer.predict(for_peer()), 0.5)
        yield Result(f"model.predict, {len(frame):,}-row {kind} table", ours, "s", PEER, theirs)
