"""gpud.profile around a real model, with ranges for its modules, its steps and asyncio tasks."""

from harness import BUILD, ROOT, query_file

STEPS = 3


def test_a_models_kernels_go_to_their_modules_steps_and_tasks(node, torch):
    env = {"PYTHONPATH": str(ROOT / "python"), "GPUD_PREFIX": str(BUILD)}
    print(node.run("python3", ROOT / "tests/workloads/annotated_torch.py", env=env).stderr)

    def steps(sql):
        return query_file(node.directory / "steps.db", sql)

    kernels = dict(steps("SELECT range_name, count(*) FROM kernels GROUP BY 1"))
    print(kernels)
    assert None not in kernels and not steps("SELECT * FROM losses")
    for module in "net.0", "net.1", "net.2.self_attn", "net.2.linear1", "net.2.norm2", "net.3":
        assert kernels[module] % STEPS == 0 and kernels[f"{module} backward"] % STEPS == 0
    assert kernels["net.1"] == STEPS and kernels["optimizer"]

    above = "ranges r LEFT JOIN ranges p ON p.id = r.parent_id"
    parents = f"SELECT DISTINCT p.name, r.tid = p.tid FROM {above} WHERE r.name GLOB '* backward'"
    assert steps(parents) == [("backward", 0)]
    [(count, gpu_ns)] = steps("SELECT count, gpu_ns FROM range_totals WHERE name = 'step'")
    assert count == STEPS and gpu_ns >= steps("SELECT sum(duration_ns) FROM kernels")[0][0]

    by_task = "SELECT range_name, attribution, count(*) FROM kernels GROUP BY 1, 2 ORDER BY 1, 2"
    rows = query_file(node.directory / "tasks.db", by_task)
    print(rows)
    assert [row[:2] for row in rows[:2]] == [("one", "main_thread"), ("one", "thread")]
    assert rows[2:] == [("three", attribution, 3 * count) for _, attribution, count in rows[:2]]

    script = "import gpud; print(len(gpud.open('steps.db').report('step-times').to_pandas()))"
    assert node.run("python3", "-c", script, env=env).stdout == f"{STEPS}\n"
