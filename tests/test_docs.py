"""Run the Python in the README, the manual, the vignettes and the docstrings."""

import doctest
import re
import warnings
from pathlib import Path

import pytest
from matplotlib import pyplot

import pseudopost_py as pp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("vignettes/*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The warnings that a page's own text shows and explains.
EXPLAINED = {"vignettes/shards.md": {"large_approximation_error"}}
pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")


def page_name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if CODE.search(p.read_text("utf-8"))], ids=page_name
)
def test_the_code_on_a_page_runs(page):
    namespace = {"__name__": "page"}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", pp.PseudopostWarning)
        for block in CODE.findall(page.read_text("utf-8")):
            exec(compile(block, page_name(page), "exec"), namespace)
    codes = {w.message.finding.code for w in caught if w.category is pp.PseudopostWarning}
    assert codes == EXPLAINED.get(page_name(page), set())
    assert namespace["pp"] is pp


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", CODE.sub("", page.read_text("utf-8")))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("name", pp.__all__)
def test_a_public_name_is_in_the_api_page_and_its_examples_run(name):
    assert f"`{name}" in (ROOT / "docs" / "api.md").read_text("utf-8")
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(getattr(pp, name), name):
        runner.run(example)
    assert runner.failures == 0
