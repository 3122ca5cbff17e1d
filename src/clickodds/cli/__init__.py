"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import os
import pkgutil
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from clickodds import __version__
from clickodds.cli import commands
from clickodds.errors import ClickoddsError

_FIRST = ("demo", "train", "predict", "evaluate", "report")  # in the help, before the rest


def make_app(asked: str = "") -> typer.Typer:
    """With the command that is `asked` for, or if there is no such, with all."""
    app = typer.Typer(
        help="Predict ad clicks: learn from logs, see where a model wins, and serve it.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    alone = asked in names and asked != "demo"  # which runs the others
    for name in [asked] if alone else sorted(names, key=lambda name: (*_FIRST, name).index(name)):
        import_module(f"{commands.__name__}.{name}").register(app)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"clickodds {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None: ...


class _WithoutPandas:
    """Arrow imports pandas wherever it is installed. No command needs it, and it costs a third of a second."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.meta_path.insert(0, _WithoutPandas())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle threads would spin on the cores that we need
    if (sys.platform, os.uname().machine) == ("linux", "x86_64"):  # Arrow's default pool holds 100 MB more
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")
    gc.set_threshold(200_000)  # imports make that many objects, and none of them is garbage
    atexit.register(gc.freeze)  # or the last collection walks all of Numba
    try:
        make_app("".join(sys.argv[1:2]))()
    except (ClickoddsError, OSError) as error:
        from clickodds.cli.terminal import say

        if isinstance(error, OSError) and error.filename:
            say(f"error: {error.filename}: {error.strerror}.")
        else:
            say(f"error: {error}")
        sys.exit(2)
