"""Run the Python in the README, the manual, the vignettes and the docstrings.

`make docs` shows the outputs that are recorded here, and checks every link and anchor.
"""

import doctest
import traceback

import navigation
import outputs
import pages
import pytest
import reference
from matplotlib import pyplot

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
WARN = """```python
import warnings
import pseudopost_py as pp
warnings.warn(pp.PseudopostWarning(pp.Finding("low_ess", "warning", "Too few.")))
```
"""


def page_name(page):
    return str(page.relative_to(pages.ROOT))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    pyplot.close("all")


@pytest.fixture
def page(tmp_path, monkeypatch):
    """A page of a manual of its own."""
    monkeypatch.setattr(pages, "ROOT", tmp_path)
    monkeypatch.setattr(pages, "RECORDS", tmp_path / "records")
    monkeypatch.setattr(pages, "_software", lambda: ["the package"])
    return tmp_path / "page.md"


@pytest.mark.parametrize(
    "path", [path for path in pages.PAGES if pages.blocks(path, "python")], ids=page_name
)
def test_the_code_on_a_page_runs(path):
    pages.run(path)
    recorded = pages.recorded(path)
    assert len(recorded) == len(pages.blocks(path, "python"))
    pages.check_pasted(path, recorded)


def test_the_readme_lists_every_page():
    listed = navigation.contents((pages.ROOT / "README.md").read_text("utf-8"))
    names = [page_name(path.with_suffix("")) for path in pages.PAGES]
    assert [name for name in names if f"<{name}>" not in listed] == ["README"]


@pytest.mark.parametrize("name", pp.__all__)
def test_a_public_name_is_in_the_api_page_and_its_examples_run(name):
    assert f"`{name}`" in (pages.ROOT / "docs" / "api.md").read_text("utf-8")
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(getattr(pp, name), name):
        runner.run(example)
    assert runner.failures == 0


def test_the_reference_has_a_results_own_and_inherited_calls():
    listed = set(reference.members(pp.AdjustedPosterior))
    assert {"wald_test", "notes", "tests", "report"} <= listed
    assert "as_draws" not in listed


def test_the_site_shows_what_each_block_printed_drew_and_wrote(page):
    page.write_text(
        "```stan\n// my.stan\nmodel {}\n```\n\n"
        "```python\nprint(open('my.stan').read().split()[2], 1 / 3)\n```\n\n"
        "```output\nmodel 0.33\n```\n\nBetween.\n\n"
        "```python\nfrom matplotlib import pyplot\npyplot.plot([1, 2])\n"
        "open('report.html', 'w').close()\n```\n\nAfter.\n"
    )
    pages.run(page)
    first, second = outputs.with_outputs(page).split("Between.")
    assert "model 0.3333333333333333\n" in first and "```output" not in first
    assert second.index("top-page-1.png") < second.index("[report.html]") < second.index("After.")
    assert (pages.record_of(page) / "top-page-1.png").stat().st_size > 0


def test_a_record_outlives_an_edit_of_the_prose_but_not_of_the_code(page, monkeypatch):
    page.write_text("```python\nprint(1)\n```\n")
    pages.run(page)
    page.write_text("Prose.\n\n```python\nprint(1)\n```\n")
    assert pages.recorded(page) == [("1\n", [], [])]
    with monkeypatch.context() as changed:
        changed.setattr(pages, "_software", lambda: ["a later package"])
        assert pages.recorded(page) is None
    page.write_text("```python\nprint(2)\n```\n")
    assert pages.recorded(page) is None


def test_an_exception_gives_the_line_of_the_page_and_leaves_no_record(page):
    page.write_text("Prose.\n\n```python\nx = 0\n1 / x\n```\n")
    with pytest.raises(ZeroDivisionError) as raised:
        pages.run(page)
    last = traceback.extract_tb(raised.tb)[-1]
    assert (last.filename, last.lineno) == (str(page), 5)
    assert pages.recorded(page) is None


@pytest.mark.parametrize("text", [WARN, "<!-- warns: low_ess -->\n\n```python\npass\n```\n"])
def test_a_page_must_warn_of_exactly_what_it_says(page, text):
    page.write_text(text)
    with pytest.raises(pages.PageError, match="low_ess"):
        pages.run(page)


def test_an_expected_warning_is_shown(page):
    page.write_text(f"<!-- warns: low_ess -->\n\n{WARN}")
    pages.run(page)
    assert pages.recorded(page)[0].printed == "PseudopostWarning: Too few.\n"


@pytest.mark.parametrize("pasted", ["se 0.7", "sd 0.5", "se 0.5 0.5", "se -0.5"])
def test_pasted_output_that_is_out_of_date_is_refused(page, pasted):
    page.write_text(f"```python\nprint('se', 0.5)\n```\n\n```output\n{pasted}\n```\n")
    pages.run(page)
    with pytest.raises(pages.PageError, match="out of date"):
        outputs.with_outputs(page)
