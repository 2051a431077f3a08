"""diff, stat and fsck for model checkpoints.

Each function runs the gpudiff binary in a process of its own, and returns the JSON report.
"""

from gpudiff._ops import *  # noqa: F403
from gpudiff._process import Error as Error
from gpudiff._process import Report as Report
from gpudiff._process import binary as binary
