"""Evidence after a hang, a kill and a fault, in jobs that were started without gpud."""

import time

import pytest
from harness import read_line
from jobs import finish_job, launch


def recorded_job(node, workload, *settings):
    node.start_daemon()
    job = launch(node, workload, "hang")
    rule = ("--attach", "--command", f"{workload} hang", "--record", "4s", *settings)
    node.ctl("watch", "add", *rule)
    node.wait_for_recorder(job.pid)
    return job


def hang(job, seconds):
    job.stdin.write(b"%d\n" % seconds)
    assert read_line(job) == "hanging"


def check_names_the_hang(node, session):
    print(f"\n{session['reason']}{node.ctl('report', 'hang', session['id']).stdout}")
    rows = node.listing("report", "hang", session["id"])
    [place] = [row["place"] for row in rows if "spin_to_deadline" in row["kernel"]]
    stuck = [(row["kernel"].split("(")[0], row["ranges"]) for row in rows[place - 1 :]]
    assert stuck == [("spin_to_deadline", "step > exchange"), ("marker", "step > exchange")]
    assert node.value("SELECT count(*) FROM kernels", "--session", session["id"]) > 100
    return rows


def test_a_hung_job_leaves_snapshots_and_goes_on(node, workload):
    job = recorded_job(node, workload, "--overrun", "step=1s")
    time.sleep(8)
    hang(job, 12)
    [by_itself] = node.wait_for_sessions("snapshot")
    assert check_names_the_hang(node, by_itself)[0]["state"] == "unfinished"
    time.sleep(4)
    node.ctl("snapshot", job.pid)
    assert len(check_names_the_hang(node, node.sessions("snapshot")[-1])) == 2
    assert read_line(job) == "woke"
    time.sleep(1)
    node.ctl("snapshot", job.pid)
    assert "spin_to_deadline" not in node.ctl("report", "hang").stdout
    finish_job(job)


@pytest.mark.parametrize("hung_s", [0.05, 3.5])
def test_a_killed_job_leaves_a_snapshot(node, workload, hung_s):
    job = recorded_job(node, workload)
    time.sleep(1)
    hang(job, 8)
    time.sleep(hung_s)
    job.kill()
    [session] = node.wait_for_sessions("snapshot")
    assert f"process {job.pid} " in session["reason"]
    check_names_the_hang(node, session)


def test_a_fault_in_a_kernel_leaves_a_snapshot(node, workload):
    job = recorded_job(node, workload)
    job.stdin.write(b"fault\n")
    assert job.wait(60) == 1
    node.wait_for_sessions("snapshot")
    time.sleep(3)
    print("\n", [session["reason"] for session in node.sessions("snapshot")])
    print(node.ctl("report", "hang", "warnings").stdout)
    assert node.value("SELECT count(*) FROM kernels") > 0
