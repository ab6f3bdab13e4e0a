"""The manual is true: its code runs and prints what it says, and the files that it names exist.

The Python blocks of a page run in order, in one namespace. A comment `# prints 0.88...` gives
all that its statement prints. As in a doctest, `...` stands for any text.
"""

import ast
import doctest
import functools
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import jaxnn

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PRINTS = re.compile(r"# prints (.*)")
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = {
    page.name: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


def run_page(name, text, capsys):
    lines, namespace, checked = text.splitlines(), {"__name__": "__main__"}, 0
    for block in BLOCK.finditer(text):
        # Blank lines in front give the statements their line numbers in the page.
        snippet = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        for statement in ast.parse(snippet, name).body:
            exec(compile(ast.Module([statement], []), name, "exec"), namespace)
            printed = capsys.readouterr().out.strip()
            source = "\n".join(lines[statement.lineno - 1 : statement.end_lineno])
            if claims := PRINTS.findall(source):
                agrees = doctest.OutputChecker().check_output("\n".join(claims), printed, LOOSELY)
                assert agrees, f"{name}, line {statement.lineno}, printed {printed}"
                checked += len(claims)
    claimed = PRINTS.findall("".join(BLOCK.findall(text)))
    assert checked == len(claimed), "Put each '# prints' on a line of its statement."


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if BLOCK.search(text)])
def test_the_snippets_run_and_print_what_they_say(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_page(name, PAGES[name], capsys)
    plt.close("all")


@pytest.mark.parametrize("code", ["print(1 + 1)  # prints 3", "print(2)\n# prints 2"])
def test_a_wrong_or_stray_claim_fails(code, capsys):
    with pytest.raises(AssertionError):
        run_page("page.md", f"```python\n{code}\n```", capsys)


@pytest.mark.parametrize("name", PAGES)
def test_the_files_that_a_page_names_exist(name):
    paths = re.findall(r"[` ]((?:jaxnn|tests|benchmarks|examples)/[\w/.]*[\w/])", PAGES[name])
    modules = re.findall(r"python -m benchmarks\.(\w+)", PAGES[name])
    paths += [f"benchmarks/{module}.py" for module in modules]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def definition(path, name):
    """The function or class `name`, such as "Dense.step", in that file."""
    node = ast.parse((ROOT / path).read_text(encoding="utf-8"))
    for part in name.split("."):
        node = {getattr(child, "name", None): child for child in node.body}[part]
    return node


EQUATIONS = [
    [cell.strip() for cell in line.strip("|").split("|")]
    for line in PAGES["equations.md"].splitlines()
    if line.startswith("| ") and not line.startswith("| Equation")
]


@pytest.mark.parametrize("row", EQUATIONS, ids=lambda row: row[3])
def test_each_equation_leads_to_its_function(row):
    _, book, file, functions, public = row
    path = Path(file.strip("`"))
    for name in functions.split(", "):
        definition(path, name.strip("`"))
    for name in public.split(", "):
        functools.reduce(getattr, name.strip("`").split("."), jaxnn)
    source = (ROOT / path).read_text(encoding="utf-8")
    for chapter in re.findall(r"\b\d\d?\b", book):
        assert re.search(rf"chapters? (\d+ and )?{chapter}\b", source)
