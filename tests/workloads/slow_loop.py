"""Trains a small network until it is interrupted, and says how long its steps take."""

import time

import torch


def clip(model: torch.nn.Module, limit: float) -> None:
    norm = sum(weights.grad.norm().item() ** 2 for weights in model.parameters()) ** 0.5
    if norm > limit:
        for weights in model.parameters():
            weights.grad *= limit / norm


def main() -> None:
    model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(48))).cuda().bfloat16()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    batch = torch.randn(4096, 2048, device="cuda", dtype=torch.bfloat16)
    while True:
        start = time.perf_counter()
        for _ in range(100):
            model(batch).square().mean().backward()
            clip(model, 1.0)
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
        print(f"{(time.perf_counter() - start) * 10:.1f} ms a step", flush=True)


if __name__ == "__main__":
    main()
