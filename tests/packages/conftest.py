import sys

from e2e.conftest import daemon, doubles  # noqa: F401
from harness import ROOT

# The manual's reader of gpuctl's help serves these tests too.
sys.path.append(str(ROOT / "packaging/manual"))
