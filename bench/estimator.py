"""The scikit-learn estimator against scikit-learn's own online logistic regression, for one epoch."""

import time
from collections.abc import Iterator

import numpy as np

from bench import peers
from bench.figures import Figure, speedup
from bench.harness import Bench, case

_COLUMNS, _WIDTH, _HELD_OUT = 39, 1 << 24, 50_000
# One epoch. On these rows a small constant rate is far more accurate than the default schedule, and no slower.
SGD = {
    "loss": "log_loss",
    "max_iter": 1,
    "tol": None,
    "learning_rate": "constant",
    "eta0": 0.003,
    "alpha": 1e-6,
}


@case
def estimator(bench: Bench) -> Iterator[Figure]:
    rows = bench.rows(4_000_000)
    theirs = bench.inside(fit_once, "sgd", rows)
    for name, title in (("fixed", "at fixed rates"), ("auto", "choosing its rates")):
        ours = bench.inside(fit_once, name, rows)
        yield speedup(f"FTRLClassifier.fit {title}, against SGDClassifier", ours, theirs)
        loss, their_loss = (float(run.stdout.split()[0]) for run in (ours, theirs))
        detail = f"{loss:.5f} against {their_loss:.5f}"
        yield Figure(
            f"Held-out log loss {title}, over SGD's", loss / their_loss, "×", at_most=True, detail=detail
        )


def fit_once(name: str, rows: str) -> float:
    """Print the log loss on later rows, and return the seconds of one shuffled epoch."""
    from sklearn.linear_model import SGDClassifier
    from sklearn.metrics import log_loss

    from clickodds.sklearn import FTRLClassifier

    X, y = _one_hot(int(rows) + _HELD_OUT)
    learner = {
        "sgd": SGDClassifier(**SGD, random_state=0),
        "fixed": FTRLClassifier(**peers.RATES, random_state=0),
        "auto": FTRLClassifier(random_state=0),
    }[name]
    first, began = X[:-_HELD_OUT], time.perf_counter()
    learner.fit(first, y[:-_HELD_OUT])
    seconds = time.perf_counter() - began
    print(log_loss(y[-_HELD_OUT:], learner.predict_proba(X[-_HELD_OUT:])))
    return seconds


def _one_hot(rows: int) -> tuple[object, np.ndarray]:
    """Simulated Criteo-shaped rows, each cell hashed to one of 2^24 columns."""
    import pyarrow as pa
    from scipy import sparse

    from clickodds import simulate
    from clickodds.features.columns import Column
    from clickodds.features.outcomes import Faults

    def hashed(batch: pa.RecordBatch) -> np.ndarray:
        keys = [Column(name, batch[name], Faults()).categories() for name in batch.schema.names[1:]]
        return (np.column_stack(keys) % _WIDTH).astype(np.int32)

    parts = [(hashed(batch), batch["click"].to_numpy(False)) for batch in simulate.criteo(rows)]
    indices, y = (np.concatenate(arrays).ravel() for arrays in zip(*parts, strict=True))
    starts = np.arange(0, len(indices) + 1, _COLUMNS, dtype=np.int32)
    X = sparse.csr_matrix((np.ones(len(indices), np.float32), indices, starts), (rows, _WIDTH))
    X.sum_duplicates()
    return X, y
