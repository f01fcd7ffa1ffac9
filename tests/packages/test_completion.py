"""Completion, as gpuctl answers it and as the real shells show it."""

import os
import shutil

import pytest
from applications import unsanitized
from gpuctl_help import read_reports, read_verbs
from harness import PATIENCE_S, wait_until
from programs import find_program

# Each loads the script, and has Ctrl-T move the command line to the file `lines`.
SHELLS = {
    "bash": (
        "bash --norc -i",
        """eval "$(gpuctl completion bash)"
        bind -x '"\\C-t": echo "$READLINE_LINE" >>lines; READLINE_LINE='""",
    ),
    "zsh": (
        "zsh -f -i",
        """autoload compinit; compinit -D -u; eval "$(gpuctl completion zsh)"
        save() { print -r -- $BUFFER >>lines; BUFFER= }; zle -N save; bindkey -e '^T' save""",
    ),
    "fish": (
        "fish --no-config -i",
        """gpuctl completion fish | source
        bind \\ct 'commandline >>lines; commandline ""'""",
    ),
}
# What is typed before the tab key, and what that adds.
LINES = {
    "gpuctl sess": "ions",
    "gpuctl help doc": "tor",
    "gpuctl fleet expi": "re",
    "gpuctl --vers": "ion",
    "gpuctl --socket s statu": "s",
    "gpuctl run --when-f": "ull",
    "gpuctl run --when-full w": "ait",
    "gpuctl sql --format=j": "son",
    "gpuctl sql --format=csv --file some-t": "race.db",
    "gpuctl sql --file=some-t": "race.db",
    "gpuctl sessions --state-dir some-": "folder/",
    "gpuctl report stragg": "lers",
    "gpuctl report kernels some-t": "race.db",
    "gpuctl report co:l": "on.db",
    "gpuctl report co:": "lon.db",
    "gpuctl sql --file=co:l": "on.db",
    "gpuctl sql --file a:b:": "c/",
    "gpuctl ps some-t": "",
    "gpuctl watch cl": "ear",
    "gpuctl run -o out.db gpuct": "l",
    "gpuctl run -- cat some-t": "race.db",
}


def offers(node, *words):
    return [line.split("\t")[0] for line in node.ctl("--complete", *words).stdout.splitlines()]


@pytest.mark.long
def test_every_verb_option_and_report_is_offered(node):
    for verb in read_verbs(node.gpuctl):
        *family, last = words = verb.name.split()
        assert offers(node, *family, "").count(last) == 1
        assert offers(node, *words, "-") == [f"--{option.name}" for option in verb.options]
    for verb in ("report", "fleet report"):
        assert set(read_reports(node.gpuctl, verb)) <= set(offers(node, *verb.split(), ""))


@pytest.mark.long
def test_the_choices_that_are_read_off_the_help_are_taken(node):
    verbs = read_verbs(node.gpuctl)
    a_verb_of = {option: verb for verb in verbs for option in verb.options}
    for option, verb in a_verb_of.items():
        if option.value in ("FORMAT", "HOW", "WHAT"):
            words = (*verb.name.split(), f"--{option.name}")
            choices = offers(node, *words, "")
            assert len(choices) > 1, f"write the help of --{option.name} as 'lead-in: one, or two'"
            for choice in choices:
                node.ctl(*words, choice, "--help")


def test_values_and_operands_are_told_apart(node):
    assert offers(node, "run", "--graphs", "") == ["node", "whole"]
    assert offers(node, "top", "--limit=") == offers(node, "top", "--limit", "=") == ["all"]
    assert offers(node, "watch", "rm", "") == []
    assert str(os.getpid()) in offers(node, "start", "")
    assert "root" in offers(node, "start", "--user", "")
    assert offers(node, "explain", "--kernel", "k", "--", "python", "-") == [":command 5"]
    assert offers(node, "run", "-o", "") == [":files"]
    assert offers(node, "nonsense", "") == []
    assert "run" in offers(node) and offers(node, "ps", "-", "--", "-") == []
    assert "bash, zsh or fish" in node.ctl("completion", "csh", status=2).stderr


@unsanitized
@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_completes(node, shell):
    find_program(shell, shutil.which(shell))
    command, preparation = SHELLS[shell]
    (node.directory / "some-trace.db").touch()
    (node.directory / "some-folder").mkdir()
    (node.directory / "co:lon.db").touch()
    (node.directory / "a:b:c").mkdir()
    (node.directory / "prepare").write_text(preparation + "\ntouch lines\n")
    # Fish would otherwise make completions from all man pages, in the background.
    (node.directory / "fish/generated_completions").mkdir(parents=True)
    node.env.update(HOME=str(node.directory), XDG_DATA_HOME=str(node.directory), SHELL="/bin/sh")
    node.env.update(PATH=f"{node.build}/bin:{node.env['PATH']}", TERM="vt100")
    with (node.directory / "screen").open("w") as screen:
        terminal = node.spawn("script", "--quiet", "--command", command, os.devnull, stdout=screen)

    lines = node.directory / "lines"
    terminal.stdin.write(b"source ./prepare\n")
    wait_until(lines.exists, "the shell is prepared")
    terminal.stdin.write("".join(f"{typed}\t\x14" for typed in LINES).encode())
    wait_until(lambda: lines.read_text().count("\n") == len(LINES), "the shell has completed all")
    completed = [line.rstrip(" /") for line in lines.read_text().splitlines()]
    terminal.stdin.write(b"exit\n")
    terminal.wait(PATIENCE_S)
    assert completed == [(typed + added).rstrip("/") for typed, added in LINES.items()]
