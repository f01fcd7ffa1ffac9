"""--graphs whole. The stand-in crashes on a graph that is older than CUPTI, as CUPTI does."""

from puppet import MAKE_GRAPH, Puppet, count, trace

REPLAY = "push replay;graph driver;pop;sync"


def test_a_graph_launch_is_one_row_with_its_range(node):
    script = f"init;{MAKE_GRAPH};kernel alone;repeat 5 {REPLAY}"
    summary = trace(node, script, options=["--graphs", "whole"]).stderr
    assert "1 kernel, 5 whole graphs" in summary and "nothing lost" in summary
    assert node.sql("SELECT name FROM kernels") == [("alone",)]
    rows = "SELECT range_name, count(*), min(graph_id > 0 AND start_ns >= launch_ns) FROM graphs"
    assert node.sql(rows) == [("replay", 5, 1)]
    total = node.value("SELECT sum(duration_ns) FROM gpu_work WHERE kind = 'graph'")
    assert node.sql("SELECT name, gpu_ns FROM range_totals") == [("replay", total)]


def test_cupti_12_times_graphs_by_node_and_says_why(node):
    script = f"init;{MAKE_GRAPH};{REPLAY}"
    said = trace(node, script, options=["--graphs", "whole"], env={"DOUBLE_CUPTI_VERSION": "28"})
    assert "needs the CUPTI of CUDA 13" in said.stderr
    assert (count(node, "kernels"), count(node, "graphs")) == (3, 0)


def test_a_running_job_is_timed_by_node_and_told_why(node, daemon):
    puppet = Puppet(node, f"init;{MAKE_GRAPH}")
    node.ctl("start", "--graphs", "whole", puppet.pid)
    puppet.do(REPLAY)
    assert "timed by node" in node.ctl("stop", puppet.pid).stderr
    assert (count(node, "kernels"), count(node, "graphs")) == (3, 0)
    puppet.finish()


def test_the_choice_lasts_for_the_life_of_the_process_and_says_so(node, daemon):
    puppet = Puppet(node, f"init;{MAKE_GRAPH}", run=["--graphs", "whole"])
    pid = node.value("SELECT pid FROM processes")
    node.ctl("stop", pid)
    node.ctl("start", pid)
    puppet.do(REPLAY)
    assert "an earlier session asked" in node.ctl("stop", pid).stderr
    assert (count(node, "kernels"), count(node, "graphs")) == (0, 1)

    assert "after --graphs whole" in node.process(pid)["note"]
    assert puppet.do(f"sleep 400;{REPLAY};finalized") == 0


def test_a_graph_that_is_still_running_is_counted_as_lost(node):
    script = "init;begin_capture;kernel 60000000 long;end_capture;graph driver"
    trace(node, script, options=["--graphs", "whole"])
    assert node.sql("SELECT kind, reason, count FROM losses") == [("graph", "unfinished", 1)]
