"""The LaTeX through a real TeX, and the page through a real browser, where those are installed."""

import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import pseudopost_py as pp


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {programs}")


def text_in(pdf):
    command = ["pdftotext", "-layout", pdf, "-"]
    return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout


@pytest.fixture
def long(flagged):
    names = [f"beta[intrusion,item{k}]" for k in range(153)]
    return flagged.table.iloc[np.arange(153) % 4].assign(param=names)


@needs("pdflatex", "pdftotext")
@pytest.mark.parametrize("size", ["10pt", "12pt"])
def test_latex_compiles_with_no_package_and_fits_the_page(tmp_path, flagged, long, size):
    names = [
        "αβγ ΔΩ ελφ µ Αο",
        r"50% a_b & #1 $x$ {y} \z",
        "âge ñ ç ø ß e\u0301",
        "x − 1",
        "[2]<~^",
    ]
    names += ["*R² σ₁ ≥ ±", "a long label " * 8]
    awkward = pd.DataFrame({"param": names, "est": [-1.5, 1e-9, np.nan, np.inf, 0, 1, 2]})
    floats = [awkward, flagged, flagged.tests()]
    body = "".join(rf"\begin{{table}}{pp.format_table(t, 'latex')}\end{{table}}" for t in floats)
    body += rf"\clearpage {pp.format_table(long, 'latex')}"
    source = rf"\documentclass[{size}]{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
    text = text_in(tmp_path / "paper.pdf")
    assert all(name in text for name in [*long["param"], "αβγ", "50%", "−1.5"])


@needs("chromium", "pdftotext")
def test_the_printed_page_has_every_row_and_column(tmp_path, long):
    pp.write_report(long.drop(columns="lo"), tmp_path / "page.html")  # without `lo`, no figures
    offline = "quic", "background-networking", "component-update", "sync", "gpu"
    command = ["chromium", "--headless", "--no-first-run", *(f"--disable-{o}" for o in offline)]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [f"--user-data-dir={tmp_path / 'profile'}", f"--print-to-pdf={tmp_path / 'p.pdf'}"]
    subprocess.run([*command, (tmp_path / "page.html").as_uri()], capture_output=True, check=True)
    text = text_in(tmp_path / "p.pdf")
    rows = [line.split() for line in text.splitlines() if line.strip().startswith("beta[")]
    assert [row[0] for row in rows] == list(long["param"])
    assert rows[-1][-1] == f"{long['df'].iloc[-1]:.1f}"
    assert "Scroll" not in text
