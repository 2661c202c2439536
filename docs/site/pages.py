"""Run the code on the manual's pages, and record what each block prints, draws and writes.

The tests and the site share the records, so the site runs only pages that have changed since.
As a script, this renews every stale record. Besides `python` blocks, a page may have:

- `py` blocks, which are not run;
- a `stan` block that starts with `// name.stan`, which is saved under that name;
- an `output` block, with what the Python before it prints, for readers on a Git host;
- `<!-- warns: code -->`, for a `PseudopostWarning` that its text explains.
"""

import contextlib
import hashlib
import importlib.metadata
import io
import json
import math
import os
import re
import shutil
import site
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from markdown_it import MarkdownIt
from matplotlib import pyplot

import pseudopost_py as pp

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("vignettes/*.md")),
]
RECORDS = ROOT / "build" / "pages"

STAN_FILE = re.compile(r"// (\w+\.stan)\n")
EXPECTED_WARNING = re.compile(r"<!-- warns: (\w+) -->")
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
# A seed gives other draws on another processor, so a pasted number may be off by Monte Carlo error.
PASTED_TOLERANCE = {"rel_tol": 0.1, "abs_tol": 0.01}
MOST_WORKERS = 4  # A page's own chains run side by side too.


class PageError(Exception):
    """A page says something that its code does not do."""


class Block(NamedTuple):
    """A fenced block, on lines `start` to `stop` of its page, counted as in a slice."""

    language: str
    text: str
    start: int
    stop: int


class Output(NamedTuple):
    """What one Python block made. The figures and reports are files in the page's record."""

    printed: str
    figures: list[str]
    reports: list[str]


def blocks(page: Path, *languages: str) -> list[Block]:
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    fences = [each for each in tokens if each.type == "fence" and each.info in languages]
    return [Block(each.info, each.content, *each.map) for each in fences]


def record_of(page: Path) -> Path:
    return RECORDS / f"{page.parent.name if page.parent != ROOT else 'top'}-{page.stem}"


def run(page: Path) -> None:
    """Run a page from the top in an empty folder, and record its outputs unless it fails."""
    record, namespace, outputs, warned = record_of(page), {"__name__": "page"}, [], set()
    shutil.rmtree(record, ignore_errors=True)
    record.mkdir(parents=True)
    fingerprint = _fingerprint(page)
    pyplot.switch_backend("agg")
    pyplot.close("all")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for block in blocks(page, "python", "stan"):
            if block.language == "python":
                printed, codes = _execute(block, page, namespace)
                warned |= codes
                outputs.append(Output(printed, _keep_figures(record), _keep_reports(record)))
            elif named := STAN_FILE.match(block.text):
                Path(named[1]).write_text(block.text, "utf-8")
    expected = set(EXPECTED_WARNING.findall(page.read_text("utf-8")))
    if warned != expected:
        said = "\n".join(output.printed for output in outputs)
        raise PageError(f"{page} warns of {sorted(warned)}, not {sorted(expected)}:\n{said}")
    content = {"fingerprint": fingerprint, "outputs": outputs}
    (record / "outputs.json").write_text(json.dumps(content), "utf-8")


def recorded(page: Path) -> list[Output] | None:
    """Return each Python block's output, or None if the page or the package has changed since."""
    file = record_of(page) / "outputs.json"
    content = json.loads(file.read_text("utf-8")) if file.exists() else {}
    if content.get("fingerprint") != _fingerprint(page):
        return None
    return [Output(*each) for each in content["outputs"]]


def check_pasted(page: Path, outputs: list[Output]) -> None:
    """Refuse an `output` block that is not what the Python block before it prints."""
    remaining, printed = iter(outputs), ""
    for block in blocks(page, "python", "output"):
        if block.language == "python":
            printed = next(remaining).printed
        elif not _reads_the_same(block.text, printed):
            raise PageError(f"{page}:{block.start + 1} is out of date. It should be:\n{printed}")


def _reads_the_same(pasted: str, printed: str) -> bool:
    texts = pasted, printed
    words, other_words = (NUMBER.sub("#", text).split() for text in texts)
    numbers = (map(float, NUMBER.findall(text)) for text in texts)
    return words == other_words and all(
        math.isclose(*pair, **PASTED_TOLERANCE) for pair in zip(*numbers, strict=True)
    )


def _execute(block: Block, page: Path, namespace: dict) -> tuple[str, set[str]]:
    """Return what a block prints, with our warnings in their place, and those warnings' codes."""
    printed, codes = io.StringIO(), set()
    show_other = warnings.showwarning

    def show(message, category, *where):
        if category is not pp.PseudopostWarning:
            return show_other(message, category, *where)
        codes.add(message.finding.code)
        return print(f"PseudopostWarning: {message}")

    # The blank lines make a traceback give the line of the page.
    code = compile("\n" * (block.start + 1) + block.text, page, "exec")
    with (
        warnings.catch_warnings(),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(io.StringIO()),  # Lines of progress are not output.
        pd.option_context("display.width", 100, "display.max_columns", None),
    ):
        warnings.simplefilter("always", pp.PseudopostWarning)
        warnings.showwarning = show
        exec(code, namespace)
    return printed.getvalue(), codes


def _keep_figures(record: Path) -> list[str]:
    names = []
    for number in pyplot.get_fignums():
        names.append(f"{record.name}-{len(list(record.glob('*.png'))) + 1}.png")
        pyplot.figure(number).savefig(record / names[-1], dpi=150)
    pyplot.close("all")
    return names


def _keep_reports(record: Path) -> list[str]:
    new = [file for file in sorted(Path().glob("*.html")) if not (record / file.name).exists()]
    return [file.copy_into(record).name for file in new]


def _fingerprint(page: Path) -> str:
    """Hash all that a page's outputs depend on. Its prose can be edited without a new run."""
    code = [block.text for block in blocks(page, "python", "stan")]
    expected = EXPECTED_WARNING.findall(page.read_text("utf-8"))
    return hashlib.sha256(json.dumps([code, expected, _software()]).encode()).hexdigest()


@cache
def _software() -> list[str]:
    sources = [Path(__file__), *ROOT.glob("pseudopost_py/**/*.*"), *ROOT.glob("stan_models/*.*")]
    hashes = [
        hashlib.sha256(file.read_bytes()).hexdigest()
        for file in sorted(sources)
        if "__pycache__" not in file.parts
    ]
    # Not all of sys.path, which differs between pytest and Sphinx.
    installed = importlib.metadata.distributions(path=site.getsitepackages())
    libraries = {f"{each.name} {each.version}" for each in installed}
    return [*hashes, *sorted(libraries)]


def main() -> None:
    stale = [page for page in PAGES if blocks(page, "python") and recorded(page) is None]
    with ProcessPoolExecutor(min(MOST_WORKERS, os.process_cpu_count() or 1)) as pool:
        for page, _ in zip(stale, pool.map(run, stale), strict=True):
            print("Ran", page.relative_to(ROOT), flush=True)


if __name__ == "__main__":
    main()
