"""A `Readable` table as LaTeX that needs no package."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import batched
from math import ceil, inf
from typing import NamedTuple

from pseudopost_py.results.readable import Readable

_LONGEST_CELL = 40  # characters; a column with more is set as paragraphs.
_LONGEST_HEADING = 8  # characters; a longer one over numbers takes two lines.


class _Size(NamedTuple):
    """A font size, and what a page of the standard classes holds in it, with room for the notes."""

    command: str
    notes: str
    gap: str  # on either side of a column
    characters: float  # across, counting two for each gap between columns
    lines: int


_SIZES = (
    _Size(r"\normalsize", r"\footnotesize", "4pt", 74, 26),
    _Size(r"\small", r"\footnotesize", "4pt", 80, 28),
    _Size(r"\footnotesize", r"\footnotesize", "4pt", 90, 32),
    _Size(r"\scriptsize", r"\scriptsize", "2.5pt", inf, 42),
)

_GREEK = (
    "alpha beta gamma delta zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon "
    "chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_MATH = {
    unicodedata.lookup(
        f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.replace('ambda', 'amda')}"
    ): f"\\{name}"
    for name in _GREEK.split()
}
_MATH |= {"ε": r"\varepsilon", "ϵ": r"\epsilon", "φ": r"\varphi", "ϕ": r"\phi", "µ": r"\mu"}
_MATH |= {"ς": r"\varsigma", "ϑ": r"\vartheta", "∞": r"\infty", "−": "-", "×": r"\times"}
_MATH |= {"≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "±": r"\pm", "√": r"\surd"}
_MATH |= {"→": r"\rightarrow", "↔": r"\leftrightarrow", "′": "'", "<": "<", ">": ">", "|": "|"}
_MATH |= {"†": r"\dagger", "‡": r"\ddagger", "§": r"\mathsection", "¶": r"\mathparagraph"}
_MATH |= {"~": r"\sim"}
_MATH |= {mark: f"^{{{plain}}}" for mark, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True)}
_MATH |= {mark: f"_{digit}" for digit, mark in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_ESCAPES = str.maketrans(
    {mark: f"${command}$" for mark, command in _MATH.items()}
    # TeX has no commands for the Greek letters that look like Latin ones.
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
    | {mark: "\\" + mark for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", '"': r"\texttt{\char34}"}
    | {"`": r"\textasciigrave{}", "–": "--"}
)


def latex_of(table: Readable) -> str:
    """Return a `tabular` with the notes under it, in the largest size that fits a page's width.

    A `tabular` cannot break across pages, so a long table becomes several, each with the notes.
    """
    widths = [
        max(map(len, [*_heading_lines(heading, numeric), *(r.cells[at] for r in table.rows)]))
        for at, (heading, numeric) in enumerate(zip(table.headings, table.is_numeric, strict=True))
    ]
    setters = [
        _number if numeric else _text if width <= _LONGEST_CELL else _paragraph
        for numeric, width in zip(table.is_numeric, widths, strict=True)
    ]
    across = sum(min(width, _LONGEST_CELL) + 2 for width in widths)
    size = next(size for size in _SIZES if across <= size.characters)
    rows = [
        row._replace(cells=[write(cell) for write, cell in zip(setters, row.cells, strict=True)])
        for row in table.rows
    ]
    pages = ceil((len(rows) + len(table.groups())) / size.lines)
    parts = list(batched(rows, ceil(len(rows) / pages), strict=False)) if rows else [()]
    blocks = ("\n".join(_block(table._replace(rows=part), size)) for part in parts)
    return "\n\n\\bigskip\n".join(blocks)


def _block(table: Readable, size: _Size) -> Iterator[str]:
    """Yield the lines of one `tabular`. It is boxed first, so that the notes get its width."""
    kinds = "".join("r" if numeric else "l" for numeric in table.is_numeric) or "l"
    spacing = rf"\setlength{{\tabcolsep}}{{{size.gap}}}\renewcommand{{\arraystretch}}{{1.15}}"
    yield rf"\noindent{{{size.command}{spacing}\sbox0{{%"
    yield rf"\begin{{tabular}}{{@{{}}{kinds}@{{}}}}"
    yield r"\hline"
    yield _line(list(map(_heading, table.headings, table.is_numeric, strict=True)))
    for group, rows in table.groups():
        yield r"\hline"
        if group:
            yield rf"\multicolumn{{{len(kinds)}}}{{@{{}}l}}{{\emph{{{_text(group)}}}}} \\"
        yield from (_line(row.cells) for row in rows)
    yield r"\hline"
    yield r"\end{tabular}}%"
    yield rf"\begin{{minipage}}{{\wd0}}\smallskip\usebox0\par\smallskip\raggedright{size.notes}"
    yield from (rf"{_text(note)}\par" for note in table.notes)
    yield r"\end{minipage}}"


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _heading_lines(heading: str, is_numeric: bool) -> list[str]:
    """Break a long heading of numbers at the space nearest its middle."""
    spaces = [at for at, letter in enumerate(heading) if letter == " "]
    if not (is_numeric and spaces) or len(heading) <= _LONGEST_HEADING or "interval" in heading:
        return [heading]
    middle = min(spaces, key=lambda at: abs(2 * at - len(heading)))
    return [heading[:middle], heading[middle + 1 :]]


def _heading(heading: str, is_numeric: bool) -> str:
    lines = [_text(line) for line in _heading_lines(heading, is_numeric)]
    stacked = r"\begin{tabular}[b]{@{}r@{}}" + r"\\".join(lines) + r"\end{tabular}"
    return stacked if len(lines) > 1 else lines[0]


def _number(cell: str) -> str:
    """Set numbers as mathematics, for its minus sign."""
    if not re.search(r"[\d∞]", cell):
        return _text(cell)
    cell = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", cell)
    return f"${cell.replace('%', r'\%').replace('∞', r'\infty').replace('<', '{<}')}$"


def _paragraph(text: str) -> str:
    return rf"\parbox[t]{{0.4\linewidth}}{{\raggedright {_text(text)}\strut}}"


def _text(text: str) -> str:
    # pdfLaTeX knows an accented letter as one character, but not as a letter and an accent.
    text = re.sub(r"(?<![^\s(])-(?=\d)", "−", unicodedata.normalize("NFC", text))
    escaped = re.sub("-(?=-)", "-\0", text).translate(_ESCAPES).replace("\0", "{}")
    # After the \\ that ends the row above, [ or * would be read as its argument.
    return "{}" * text.lstrip().startswith(("[", "*")) + escaped
