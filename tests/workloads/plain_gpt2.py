"""Trains GPT-2 small on random tokens until its input closes. It has no ranges of any kind.

It says "ready", and at the end prints when each forward pass began and ended, in Unix nanoseconds.
"""

import select
import sys
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel


def main() -> None:
    config = GPT2Config()
    with torch.device("cuda"):
        model = GPT2LMHeadModel(config).to(torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    tokens = torch.randint(config.vocab_size, (8, 512), device="cuda")

    passes: list[int] = []
    while not select.select([sys.stdin], [], [], 0)[0]:
        passes.append(time.time_ns())
        loss = model(tokens, labels=tokens).loss
        passes.append(time.time_ns())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        assert torch.isfinite(loss).item()
        if len(passes) == 6:
            print("ready", flush=True)
    print(*passes)


if __name__ == "__main__":
    main()
