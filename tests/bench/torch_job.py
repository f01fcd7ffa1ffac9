"""Three PyTorch workloads, as tests/bench/device.py asks for them.

It says "ready", and answers each line "NAME COUNT" with the mean microseconds of that many steps:

    small   a training step of GPT-2 small in bf16 on 1 x 64 tokens, which is launch-bound
    large   the same on 32 x 1024 tokens, which is GPU-bound
    graph   a replay of the graph of a 12-layer encoder's forward pass

With --profiler, torch.profiler is on for those steps, and it prints "kept COUNT" at the end.
With --profiler-with-stack it takes stacks too, for which it needs the CPU's activities.
With --loop, it takes small steps until its input closes, and then prints when each one ended.
"""

import contextlib
import select
import statistics
import sys
import time
from collections.abc import Callable

import torch
from transformers import GPT2Config, GPT2LMHeadModel

Step = Callable[[], None]
REPLAYS_IN_A_ROW = 10


def training_steps() -> dict[str, Step]:
    config = GPT2Config()
    with torch.device("cuda"):
        model = GPT2LMHeadModel(config).to(torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step_on(*shape: int) -> Step:
        tokens = torch.randint(config.vocab_size, shape, device="cuda")

        def step() -> None:
            with torch.cuda.nvtx.range("forward"):
                loss = model(tokens, labels=tokens).loss
            with torch.cuda.nvtx.range("backward"):
                loss.backward()
            with torch.cuda.nvtx.range("optimizer"):
                optimizer.step()
                optimizer.zero_grad()

        return step

    return {"small": step_on(1, 64), "large": step_on(32, 1024)}


class Replay:
    def __init__(self) -> None:
        layer = torch.nn.TransformerEncoderLayer(768, 12, batch_first=True)
        self.model = torch.nn.TransformerEncoder(layer, 12).cuda().bfloat16().eval()
        self.tokens = torch.randn(1, 64, 768, device="cuda", dtype=torch.bfloat16)
        self.graph = torch.cuda.CUDAGraph()
        with torch.no_grad():
            self.model(self.tokens)
            with torch.cuda.graph(self.graph):
                self.output = self.model(self.tokens)

    def __call__(self) -> None:
        for _ in range(REPLAYS_IN_A_ROW):
            self.graph.replay()


def timed_us(step: Step) -> float:
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6


def loop(step: Step) -> None:
    ends_ns = []
    while not select.select([sys.stdin], [], [], 0)[0]:
        timed_us(step)
        ends_ns.append(time.time_ns())
    print(*ends_ns)


def torch_profiler():
    if "--profiler-with-stack" in sys.argv:
        return torch.profiler.profile(with_stack=True)
    if "--profiler" in sys.argv:
        return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    return contextlib.nullcontext()


def main() -> None:
    torch.manual_seed(0)
    steps = training_steps() | {"graph": Replay()}
    for _ in range(3):
        timed_us(steps["small"])
    print("ready", flush=True)

    if "--loop" in sys.argv:
        loop(steps["small"])
    kept = 0
    for line in sys.stdin:
        name, count = line.split()
        with torch_profiler() as profiler:
            timed_us(steps[name])
            mean_us = statistics.mean(timed_us(steps[name]) for _ in range(int(count)))
        if "--profiler" in sys.argv:
            events = profiler.profiler.kineto_results.events()
            on_gpu = (event.name() for event in events if event.device_type().name == "CUDA")
            kept += sum(not kind.startswith(("Memcpy", "Memset")) for kind in on_gpu)
        if name == "large":
            # The other jobs need the memory for their turns.
            torch.cuda.empty_cache()
        print(mean_us / (REPLAYS_IN_A_ROW if name == "graph" else 1), flush=True)
    if "--profiler" in sys.argv:
        print("kept", kept)


if __name__ == "__main__":
    main()
