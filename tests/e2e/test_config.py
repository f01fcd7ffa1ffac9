"""The daemon's configuration file."""

import re

import pytest
from harness import ROOT


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("[storage]\n\nmax_age = 14\n", ":3: max_age is '14', but must be a duration with a unit"),
        ("[storage]\ntotal_size = 1,5G\n", ":2: total_size is '1,5G'"),
        ("[storage]\nmax_aeg = 1d\n", ":2: there is no setting 'max_aeg'"),
        ("max_age = 1d\n", ":1: max_age belongs under [storage]"),
        ("[storag]\n", ":1: there is no section [storag]"),
        ("[storage\n", ":1: expected '[section]'"),
        ("[storage]\nmax_age 1d\n", ":2: expected"),
        ("[storage]\nmax_age=1d\nmax_age=2d\n", ":3: max_age is already set on line 2"),
        ("[daemon]\nadmin_group = no-such-group\n", ":2: admin_group"),
        ("[daemon]\nstate_dir = /" + "x" * 300, ":2: the line is longer"),
        ("budget = 1%\n", ":1: budget belongs under [watch]"),
        ("[watch]\nbudget = 0,4%\n", ":2: budget is '0,4%'"),
        ("[watch]\ncomand = x\n", ":2: there is no setting 'comand'; the settings are user"),
        ("[watch]\ncommand = 'a #b'\n", ":2: command has no closing quote"),
        ("[watch a]\noverrun = step=1s\n[limits]\n", ":1: overrun saves a flight recorder"),
        ("[watch a]\n[watch 'a']\n", ":2: there is a rule named a already"),
        pytest.param("".join(f"[watch r{n}]\n" for n in range(33)), ":33: the file may", id="many"),
        ("[\0d\0", " is UTF-16"),
    ],
)
def test_a_wrong_configuration_line_is_named(node, text, complaint):
    (node.directory / "bad.conf").write_text(text)
    assert "bad.conf" + complaint in node.run(node.gpud, "--config", "bad.conf", status=1).stderr


def test_a_configuration_reads_the_same_however_it_was_saved(node):
    def settings(text):
        (node.directory / "a.conf").write_bytes(text.encode())
        return node.run(node.gpud, "--config", "a.conf", "--check").stdout

    clean = settings("[storage]\nmax_age = 2h\ntotal_size = 5G\n")
    assert "max_age = 2.00 h" in clean and "total_size = 5.00 GiB" in clean
    messy = '\ufeff[ Storage ]\r\n  Max-Age:\u00a0"2 hours" # short\r\n\ttotal_size=5gb ; big'
    assert settings(messy) == clean

    rule = settings("[watch llm]\ncommand = train.py\nattach = yes\n")
    assert rule.endswith("[watch llm]\ncommand = train.py\nattach = yes\n")
    assert settings('[ Watch "llm" ]\r\n Attach: yes # all\r\nCOMMAND="train.py"') == rule

    # The shipped file shows the defaults.
    shipped = re.sub(r"^#(?=\w)", "", (ROOT / "systemd/gpud.conf").read_text(), flags=re.M)
    assert settings(shipped).split("admin_group")[1] == settings("").split("admin_group")[1]
