"""Replays a CUDA graph and runs a backward pass until its input closes, checking each result."""

import select
import sys

import torch


def main() -> None:
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(256, 4, dropout=0.0, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 6).cuda()
    tokens = torch.randn(4, 64, 256, device="cuda")
    weight = torch.randn(64, 64, device="cuda", requires_grad=True)

    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        expected = model(tokens).clone()
        with torch.cuda.graph(graph):
            output = model(tokens)
    (expected_gradient,) = torch.autograd.grad((weight @ weight).sum(), weight)

    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0.001)[0]:
        with torch.cuda.nvtx.range("replay"):
            output.zero_()
            graph.replay()
        (gradient,) = torch.autograd.grad((weight @ weight).sum(), weight)
        if not torch.equal(output, expected) or not torch.equal(gradient, expected_gradient):
            sys.exit("a result changed")
    print("all results were right")


if __name__ == "__main__":
    main()
