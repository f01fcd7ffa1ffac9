"""Name stretches of a GPU program, trace it, and query the trace.

    with gpud.profile() as trace:
        with gpud.range("step"):
            train_step()
    print(trace.sql("SELECT range_name, sum(duration_ns) FROM kernels GROUP BY 1"))

`gpud.torch` adds ranges to PyTorch's modules and steps.
"""

from ._errors import Error
from ._marking import Range, counter, is_recording, mark
from ._marking import range as range
from ._profile import profile
from ._rows import Rows
from ._trace import Trace
from ._trace import open as open

# Not `open` and `range`, with which `from gpud import *` would hide Python's own.
__all__ = ["Error", "Range", "Rows", "Trace", "counter", "is_recording", "mark", "profile"]
