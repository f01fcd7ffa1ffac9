"""gpud.torch on the CPU. These need a GPUD_PYTHON that has PyTorch."""

import pytest
from harness import SANITIZED
from test_python import PATHS, PYTHON, python

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(SANITIZED, reason="Python cannot load a sanitized library"),
]

MODEL = f"""
        import copy, dataclasses, pickle, warnings, torch, gpud.torch
        from torch import nn
        warnings.resetwarnings()
        model = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.ReLU(inplace=True)))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        batch = torch.ones(2, 4)

        def paths(trace):
            assert not trace.sql("SELECT * FROM ranges WHERE end_ns IS NULL")
            rows = trace.sql({PATHS!r} "SELECT DISTINCT path FROM paths ORDER BY id")
            return [path for (path,) in rows]
"""


@pytest.fixture(autouse=True)
def torch(node):
    probe = "import importlib.util as u; exit(not u.find_spec('torch'))"
    if node.run(PYTHON, "-c", probe, status=None).returncode:
        pytest.skip("this Python has no PyTorch; GPUD_PYTHON names another")


def test_modules_and_steps_get_ranges_that_survive_errors_and_copies(node):
    script = """
        with gpud.profile() as trace:
            with gpud.torch.annotate(model, optimizer, name="n", depth=1):
                with contextlib.suppress(RuntimeError):
                    model(torch.ones(3, 3))
                loss = model(batch).sum()
                loss.backward()
                with contextlib.suppress(RuntimeError):
                    loss.backward()
                model(batch)
                optimizer.step()
                twin = copy.deepcopy(model)
                twin(batch), pickle.dumps(twin)
            with contextlib.suppress(TypeError):
                gpud.torch.annotate(model, 2)
            pickle.dumps(model)
            model(batch), twin(batch)
        print(*paths(trace), *trace.sql("SELECT count(*) FROM ranges WHERE name = 'n'"), sep="\\n")
    """
    assert python(node, MODEL + script).stdout.splitlines() == [
        "step",
        "step/n",
        "step/n/n.0",
        "step/n/n.1",
        "step/n.1 backward",
        "step/n.0 backward",
        "step/optimizer",
        "(3,)",
    ]


def test_fused_inference_stays_fused_and_a_dataclass_leads_to_the_backward_pass(node):
    script = """
        class Net(nn.Sequential):
            def forward(self, batch):
                return dataclasses.make_dataclass("Output", ["loss"])(self[0](batch).sum())

        layer = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
        net, batch = Net(nn.TransformerEncoder(layer, 1)), batch[None]
        fused = []
        real = torch._transformer_encoder_layer_fwd
        torch._transformer_encoder_layer_fwd = lambda *given: fused.append(1) or real(*given)
        with gpud.torch.annotate(net), gpud.profile() as trace:
            with torch.no_grad():
                copy.deepcopy(net).eval()(batch)
                net.eval()[0](batch)
                net(batch)
            net.train()(batch).loss.backward()
        assert len(fused) == 3
        assert {"Net backward", "Net.0.layers.0.linear1 backward"} <= set(paths(trace))
        pickle.dumps(net[0])
    """
    python(node, MODEL + script)


def test_a_compiled_graph_stays_whole(node):
    script = """
        @torch.compile(backend="eager", fullgraph=True)
        def forward(batch):
            with gpud.range("inside"):
                gpud.mark("inside")
                return model(batch)

        with gpud.profile() as trace, gpud.torch.annotate(model, optimizer), gpud.range("around"):
            forward(batch)
        print(paths(trace))
    """
    assert python(node, MODEL + script).stdout == "['around']\n"
