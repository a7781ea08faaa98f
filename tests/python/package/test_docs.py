"""The manual's examples run, and its table of operators is current."""

import re
import sys
from pathlib import Path

import pytest
from support import ROOT, TOOL, output_of

PREFIX = Path(sys.prefix)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language, pattern=""):
    return [
        pytest.param(code, id=page.name)
        for page in PAGES
        for code in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        if re.search(pattern, code)
    ]


@pytest.mark.parametrize("code", examples("python", "^(?!import torch)"))
def test_python_examples_pass_their_assertions(code):
    output_of(sys.executable, "-c", code)


# The others install packages. test_packages.py and test_checkpoints.py take those steps.
@pytest.mark.parametrize("code", examples("sh", "^(anybf16|export|opt) (?!.*make )"))
def test_commands_succeed(code):
    assert output_of("bash", "-ec", f'PATH="{TOOL.parent}:$PATH"\n{code}')


@pytest.mark.parametrize("code", examples("cpp", r"int main"))
def test_cpp_examples_print_what_their_last_comment_says(code, tmp_path):
    (tmp_path / "example.cpp").write_text(code)
    output_of(
        PREFIX / "bin/g++",
        "-std=c++20",
        tmp_path / "example.cpp",
        "-lanybf16",
        "-o",
        tmp_path / "example",
    )
    assert output_of(tmp_path / "example") == code.rpartition("// ")[2]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`+[^`]*`+", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_operator_table_is_current():
    assert (
        output_of(sys.executable, "tools/operator_table.py")
        == (ROOT / "docs/operators.md").read_text()
    )
