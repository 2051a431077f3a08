"""diff, stat and fsck for model checkpoints.

Each function returns the JSON report. On files it runs the gpudiff binary in a process of its own. A torch module or a
mapping of arrays is read where it is, in this process.
"""

from gpudiff import testing as testing
from gpudiff._ops import *  # noqa: F403
from gpudiff._process import binary as binary
from gpudiff._report import Error as Error
from gpudiff._report import Report as Report
