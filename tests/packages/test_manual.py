"""The man pages are sound, and have all that the sources' tables have."""

import os
import re
import shutil

import pytest
from applications import unsanitized
from harness import BUILD, ROOT
from programs import find_program

pytestmark = unsanitized

PAGES = BUILD / "share/man"


@pytest.fixture
def mandoc():
    return find_program("mandoc", shutil.which("mandoc"))


@pytest.fixture
def page(node, mandoc):
    def render(name):
        text = node.run(mandoc, "-Tascii", "-Owidth=200", PAGES / f"man{name[-1]}" / name).stdout
        return re.sub(".\b", "", text)

    return render


def assert_has_all(text, pattern, source, form="{}"):
    names = re.findall(pattern, (ROOT / source).read_text(), re.M)
    assert names and not [name for name in names if form.format(name) not in text]


def test_mandoc_finds_no_fault(node, mandoc):
    pages = [path for path in PAGES.glob("*/*") if not path.read_text().startswith(".so")]
    assert len(pages) == 4
    assert not node.run(mandoc, "-Tlint", "-Wwarning", *pages, status=None).stdout


def test_gpuctl_has_every_verb_option_and_report(page):
    text = page("gpuctl.1")
    assert_has_all(text, r'^    \{"([a-z]+)"', "cli/main.c", "gpuctl {} [OPTION")
    assert_has_all(text, r'^    \{FLEET "([a-z]+)"', "cli/main.c", "gpuctl fleet {} [OPTION")
    assert_has_all(text, r'OPTIONS_\w+,\s+"([a-z-]+)"', "cli/option_table.c", "--{}")
    assert_has_all(text, r'^    \{"([a-z-]+)"', "cli/reports/reports.c", " {}")


def test_the_daemon_has_every_option_and_setting(node, page):
    assert_has_all(page("gpud.8"), r'\{"([a-z-]+)", \w+_argument', "daemon/main.c", "--{}")
    settings = node.run(node.gpud, "--check", "--config", os.devnull).stdout
    text = page("gpud.conf.5")
    assert all(name in text for name in re.findall(r"^\[\w+\]|^\w+ =", settings, re.M))
    assert "budget = N%" in text and "format =" not in text
    assert "ignore = yes|no" in text and "attach = yes|no" in text


def test_each_function_leads_to_its_declaration(page):
    header = (ROOT / "client/include/gpud.h").read_text()
    text = page("gpud.h.3")
    functions = re.findall(r"^\w[\w *]*\b(gpud_\w+)\(.*\);$", header, re.M)
    assert "gpud_start" in functions and "-EALREADY" in text
    for function in functions:
        assert f"{function}(" in text
        assert (PAGES / f"man3/{function}.3").read_text() == ".so man3/gpud.h.3\n"
