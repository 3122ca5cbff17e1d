"""The command line in a process of its own, which sends itself SIGKILL at a chosen point."""

import itertools
import os
import pkgutil
import signal
import sys

INSIDE_A_CHECKPOINT = {  # each with the calls that one checkpoint makes, or about
    "clickodds.store.container._Summing.write": 60,  # the file is half written
    "os.fsync": 3,  # whole but not renamed, or renamed but not synced
}
LEARNING = {
    "clickodds.learning.Learner.learn": 2,  # the weights have moved, and the metrics and position have not
    "clickodds.training.folder.RunFolder.add_rejected": 2,
}
JOINING = {"clickodds.joining.window.Window.close": 1, "clickodds.joining.window.Window.add_clicks": 1}


def run(folder, arguments, point=None, calls=0):
    from clickodds.cli import main
    from clickodds.joining import window
    from clickodds.training.following import inflows

    window._STEP_ROWS = inflows.SAMPLE_ROWS = 2000  # so that a small log is joined in many steps
    window._REMEMBERED_ROWS = 0  # or the steps would grow with what is remembered
    if point:
        home, _, name = point.rpartition(".")
        original, count = getattr(owner := pkgutil.resolve_name(home), name), itertools.count(1)

        def fatal(*given):
            outcome = original(*given)
            if next(count) == calls:
                os.kill(os.getpid(), signal.SIGKILL)
            return outcome

        setattr(owner, name, fatal)
    os.chdir(folder)
    sys.argv = ["clickodds", *arguments]
    main()
