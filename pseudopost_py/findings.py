"""`Finding`: something that a method has to say of its result, kept as data.

Warnings, `notes`, the command's exit status and the report are all views of the findings.
"""

import inspect
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """One remark on a result. It prints as a sentence or two.

    Attributes
    ----------
    code : str
        What kind of finding it is, such as `"high_rhat"`. Scripts should test this, not the text.
    severity : str
        `"note"`; `"warning"`, a reason to distrust the result; or `"error"`, a failed check.
    text, advice : str
        What was found, and what to do about it, if anything.
    where : str
        The part of the work that it concerns, such as `"Shard 2"`; empty for the whole.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> print(pp.Finding("low_ess", "warning", "The ESS is 40.", "Draw more.", "Shard 2"))
    Shard 2: The ESS is 40. Draw more.
    """

    code: str
    severity: Literal["note", "warning", "error"]
    text: str
    advice: str = ""
    where: str = ""

    def __str__(self) -> str:
        said = f"{self.text} {self.advice}".rstrip()
        return f"{self.where}: {said}" if self.where else said


class PseudopostWarning(UserWarning):
    """A result was computed, but something about it needs attention. `finding` says what."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding


def note(code: str, text: str, advice: str = "") -> Finding:
    """Return a finding that only informs."""
    return Finding(code, "note", text, advice)


def warning(code: str, text: str, advice: str = "") -> Finding:
    """Return a finding that is a reason for distrust."""
    return Finding(code, "warning", text, advice)


def doubts(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings that are more than notes."""
    return [each for each in findings if each.severity != "note"]


def concerning(part: str, findings: Iterable[Finding]) -> list[Finding]:
    """Return findings as those of one `part` of a larger piece of work."""
    return [replace(f, where=f"{part}, {f.where}" if f.where else part) for f in findings]


def warn(findings: Iterable[Finding]) -> None:
    """Raise each warning among `findings`, at the line where the user called the package."""
    frame, depth, level = inspect.currentframe(), 1, 1
    while frame:
        if frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
            level = depth + 1
        frame, depth = frame.f_back, depth + 1
    for finding in findings:
        if finding.severity == "warning":
            warnings.warn(PseudopostWarning(finding), stacklevel=level)
