"""What `python -m vowpalwabbit` does. Its summary gains the seconds of the pass, less starting and saving."""

import sys
import time

from vowpalwabbit import Workspace

if __name__ == "__main__":
    began = time.perf_counter()
    workspace = Workspace(arg_list=sys.argv[1:])
    print("\nseconds =", time.perf_counter() - began, file=sys.stderr)
    workspace.finish()
