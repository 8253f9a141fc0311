"""Each pruning method beside the time that growing its tree took, on 100,000 rows."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from sklearn.datasets import make_classification, make_regression

from benchmarks.harness import Result, best_seconds
from treeserve.data.prepare import prepare
from treeserve.errors import OptionError
from treeserve.learn.options import BY_ALPHA, PRUNINGS, Options, settle
from treeserve.learn.pruning.methods import Case, prune
from treeserve.learn.sample import Sample
from treeserve.learn.single import grow_trees

ROWS = 100_000


def run() -> Iterator[Result]:
    classes = make_classification(ROWS, 20, n_informative=12, flip_y=0.05, random_state=0)
    numbers = make_regression(ROWS, 20, n_informative=12, noise=20, random_state=0)
    for algorithm, table in [("cart", classes), ("c45", classes), ("cart", numbers)]:
        yield from slowest_first(algorithm, Sample.of(prepare(*table)))


def slowest_first(algorithm: str, whole: Sample) -> list[Result]:
    task, results = whole.schema.task, []
    for pruning in PRUNINGS[1:]:
        given = {"alpha": 1e-4} if pruning in BY_ALPHA else {}  # or they would cross-validate
        with suppress(OptionError):
            options = settle(Options(algorithm=algorithm, pruning=pruning, **given), task)
            sample, held = (
                whole.hold_out(0.25, 0) if options.needs_held_out_rows else (whole, whole)
            )
            grow = partial(grow_trees, options, held)
            case = Case(*grow([sample]), sample, held, options, grow)
            prune(case)
            pruning_time = best_seconds(partial(prune, case), 0.3)
            growing_time = best_seconds(partial(grow, [sample]), 0.5)
            title = f"{pruning}, {algorithm} {task}"
            results.append(Result(title, pruning_time, "s", "growing", growing_time, 1.0))
    return sorted(results, key=lambda result: result.ratio)
