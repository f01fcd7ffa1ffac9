"""Trains GPT-2 small on random tokens for a few steps. It knows nothing of gpud: only NVTX."""

import argparse

import torch
from transformers import GPT2Config, GPT2LMHeadModel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=512)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    config = GPT2Config()
    with torch.device("cuda"):
        model = GPT2LMHeadModel(config).to(torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    for step in range(arguments.steps):
        with torch.cuda.nvtx.range("step"):
            with torch.cuda.nvtx.range("load"):
                shape = (arguments.batch, arguments.tokens)
                tokens = torch.randint(config.vocab_size, shape).cuda()
            with torch.cuda.nvtx.range("forward"):
                loss = model(tokens, labels=tokens).loss
            with torch.cuda.nvtx.range("backward"):
                loss.backward()
            with torch.cuda.nvtx.range("optimizer"):
                optimizer.step()
                optimizer.zero_grad()
            print(f"step {step}: loss {loss.item():.3f}", flush=True)


if __name__ == "__main__":
    main()
