"""Benchmarks, with the peers run beside us: `python -m bench [CASE...] [--rows N] [--repeats N]`.

A full-size run keeps each case's figures in `results.json`, from which `bench.pages` writes the manual's tables.
To add a case, put it in one of `GROUPS`, and name it in a marker of docs/benchmarks.md:

    @case
    def train_gzip(bench: Bench) -> Iterator[Figure]:
        log, rows = data.criteo(bench.rows(), "vw.gz"), bench.rows()
        ours = commands.train(bench, log, rows, data.criteo_spec(table=False))
        yield speedup("Train from gzip, against VW", ours, commands.vw_train(bench, log, rows), target=2)
"""

# The modules that have cases, in the order that they run.
GROUPS = (
    *("training", "starting", "variants", "accuracy", "report", "serving", "server", "auction"),
    *("following", "studies", "shapes", "estimator", "cluster"),
)
