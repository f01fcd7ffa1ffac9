"""The kernel of frameworks.py's Triton job. Triton reads a kernel's source from its module."""

import triton
import triton.language as tl


@triton.jit
def double(source: tl.tensor, target: tl.tensor, width: tl.constexpr) -> None:
    offsets = tl.program_id(0) * width + tl.arange(0, width)
    tl.store(target + offsets, 2 * tl.load(source + offsets))
