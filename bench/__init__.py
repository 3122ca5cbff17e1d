"""Benchmarks, with the peers run beside us: `python -m bench [CASE...] [--rows N] [--repeats N]`.

To add some, add a module to this package. It is found without being listed:

    @case
    def train_gzip(bench: Bench) -> Iterator[Figure]:
        log = data.criteo(bench.rows(), "vw.gz")
        ours = bench.clickodds("train", log, "--spec", data.criteo_spec(table=False), "--out", "run")
        theirs = bench.process(*peers.vw_ftrl(), "-d", log, "-f", "model.vw")
        yield speedup("Train from gzip, against VW", ours, theirs, floor=2, target=3)
"""
