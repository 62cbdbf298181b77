"""`stopwatch.py REPORT COMMAND…` runs a command, and writes its seconds and peak bytes to REPORT.

A child's peak memory starts from its parent's, so the parent must be small: this one adds a floor of 8 MB.
The peak is that of the largest process that the command ran, not their sum.
"""

import os
import sys
import time

report, *command = sys.argv[1:]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
seconds = time.perf_counter() - start
with open(report, "w") as file:
    print(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), file=file)
sys.exit(os.waitstatus_to_exitcode(status))
