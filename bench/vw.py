"""What `python -m vowpalwabbit` does. Its summary gains the seconds of the pass, less starting and saving."""

import sys
import time

from vowpalwabbit import Workspace

if __name__ == "__main__":
    began = time.perf_counter()
    workspace = Workspace(arg_list=sys.argv[1:])
    if not workspace.parser_ran:  # with no -d before the log, so that loading a model is not counted either
        began = time.perf_counter()
        workspace.run_parser()
    print("\nseconds =", time.perf_counter() - began, file=sys.stderr)
    workspace.finish()
