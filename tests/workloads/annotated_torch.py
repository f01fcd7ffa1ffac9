"""Trains a small transformer inside gpud.profile, plainly and then from two asyncio tasks.

It saves steps.db and tasks.db, and runs on the CPU if there is no GPU."""

import asyncio

import gpud
import gpud.torch
import torch

STEPS = 3
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

model = torch.nn.Sequential(
    torch.nn.Linear(64, 128),
    torch.nn.ReLU(inplace=True),
    torch.nn.TransformerEncoderLayer(128, 4, 256, batch_first=True),
    torch.nn.Linear(128, 10),
).to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(8, 16, 64, device=DEVICE)


def train_step() -> None:
    loss = model(batch).square().mean()
    with gpud.range("backward"):
        loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    gpud.counter("loss", loss.detach())


async def request(name: str, rounds: int) -> None:
    with gpud.range(name):
        for _ in range(rounds):
            loss = model(batch).sum()
            await asyncio.sleep(0)
            model.zero_grad()
            loss.backward()


async def serve() -> None:
    await asyncio.gather(request("one", 1), request("three", 3))


with gpud.torch.annotate(model, optimizer, name="net"):
    train_step()
    with gpud.profile("steps.db"):
        for _ in range(STEPS):
            train_step()
with gpud.profile("tasks.db"):
    asyncio.run(serve())
