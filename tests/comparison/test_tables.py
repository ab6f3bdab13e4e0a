import re

import pytest

NAMES = ["a|b_c & 5%", "<script>", "[1e3]"]


@pytest.fixture(scope="module")
def named(compare, arguments):
    return compare(initializers=dict(zip(NAMES, arguments["initializers"].values(), strict=True)))


def test_the_printed_report_states_its_terms(report):
    text = str(report)
    for fact in ("test RMSE", f"margin {report.margin:g}", "30 epochs", "6 splits", "95% interval"):
        assert fact in text
    assert f"{report.summary.score[0]:.2f}" in text
    assert max(map(len, text.splitlines())) <= 100


def test_an_inconclusive_verdict_says_what_could_have_been_seen(report):
    strict = report.analyze(level=0.9999999)
    assert f"inconclusive (could see {strict.pairs.detectable[1]:.2f})" in str(strict)


@pytest.mark.parametrize("table", ["summary", "pairs", "overview"])
def test_names_stay_text(named, table):
    markdown, latex = named.to_markdown(table), named.to_latex(table)
    assert r"a\|b\_c \& 5%" in markdown
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in markdown.splitlines()}) == 1
    assert r"a$|$b\_c \& 5\%" in latex
    assert "{[}1e3]" in latex
    assert not re.search(r"(?<!\\)%", latex)
    for html in (named.to_html(table), named._repr_html_()):
        assert "&lt;script&gt;" in html
        assert "<script>" not in html


def test_tables_that_do_not_apply(report):
    with pytest.raises(ValueError, match="Unknown table.*summary"):
        report.table("results")
    with pytest.raises(ValueError, match="several data sets"):
        report.table("across")
