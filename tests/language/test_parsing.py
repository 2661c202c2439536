"""The parser and printer, against stanc and against Python's own arithmetic."""

import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pseudopost_py as pp
from pseudopost_py.language.parsing import parse
from pseudopost_py.language.printing import lines_of, text_of
from pseudopost_py.language.reading import read
from pseudopost_py.stan.cache import stanc_info
from pseudopost_py.stan.source import Source, read_source, stanc

HERE = Path(__file__).parent
PROGRAMS = [*pp.bundled_path("ising").parent.glob("*.stan"), *HERE.parent.rglob("programs/*.stan")]
seeded = settings(derandomize=True, deadline=None, database=None)

SPACE = st.sampled_from(["", " ", "\n", "\t", " /* ; } \n // */ ", ' // " { #include x\n'])
LEAVES = st.sampled_from(
    ["a", "b", "v[1]", "v[n : ][n]", "(M')[1, n]", "t.2", "1.", ".5", "2e-1", "1_0.0"]
)
OPERATORS = st.sampled_from(["+", "-", "*", "/", "^", ".*", "./", ".^"])


def _longer(inner):
    """Text with no more brackets than it needs, so that precedence decides what it means."""
    return st.one_of(
        st.tuples(inner, st.just(" "), SPACE, OPERATORS, st.just(" "), SPACE, inner).map("".join),
        st.tuples(st.sampled_from("-+"), SPACE, inner).map("".join),
        st.builds("({})".format, inner),
        st.builds("exp({})".format, inner),
        st.builds("normal_lpdf({} | {}, 1)".format, inner, inner),
        st.builds("({} < {} || !n && n %/% 2 % 3 != 1 ? {} : b)".format, inner, inner, inner),
        st.builds("sum([{}, {}]' \n .* (M \\ v))".format, inner, inner),
    )


EXPRESSIONS = st.recursive(LEAVES, _longer, max_leaves=10)
DECLARED = "data { int n; real a, b; vector[2] v; matrix[2, 2] M; tuple(int, real) t; }"


def printed(code):
    blocks = parse(Source("program", code)).values()
    return "\n".join(line.text for block in blocks for line in lines_of(block))


def as_stanc_sees_it(code, folder):
    """Stanc's intermediate form, which has no comments or brackets, and no empty blocks."""
    (file := folder / "program.stan").write_text(code)
    flags = "--debug-mir-pretty", "--allow-undefined", f"--o={folder / 'program.hpp'}"
    return "".join(stanc(*flags, file, about="a test").replace("{", "").replace("}", "").split())


@given(st.lists(EXPRESSIONS, min_size=10, max_size=20))
@settings(seeded, max_examples=25)
def test_expressions_mean_what_stanc_takes_them_to(tmp_path_factory, expressions):
    code = DECLARED + "model {" + "".join(f"target += {each};" for each in expressions) + "}"
    folder = tmp_path_factory.mktemp("stanc")
    assert as_stanc_sees_it(printed(code), folder) == as_stanc_sees_it(code, folder)
    rewritten = read(Source("program", code), None).fine.source
    assert stanc_info(rewritten)["inputs"].keys() >= {"n", "a", "b", "v", "M", "t"}


@given(st.recursive(st.sampled_from(["2.0", "0.5", "3.0"]), lambda inner: st.one_of(
    st.builds("{} {} {}".format, inner, st.sampled_from("+-*/^"), inner),
    st.builds("-{}".format, inner),
    st.builds("({})".format, inner),
), max_leaves=6))  # fmt: skip
@settings(seeded, max_examples=200)
def test_arithmetic_binds_as_in_python(text):
    def value(code):
        try:
            return eval(code.replace("^", "**"))
        except OverflowError, ZeroDivisionError:
            return math.inf

    node = parse(Source("program", f"model {{ target += {text}; }}"))["model"].children[0]
    assert value(text_of(node.children[0])) == pytest.approx(value(text), nan_ok=True)


@given(st.lists(SPACE, min_size=3, max_size=3))
@seeded
def test_lines_are_counted_through_comments(gaps):
    before = "parameters {{ real a; }}{}model{}{{{}".format(*gaps)
    statement = parse(Source("program", before + "a ~ std_normal(); }"))["model"].children[0]
    assert statement.line == 1 + before.count("\n")


@pytest.mark.parametrize("file", [HERE / "syntax.stan", *PROGRAMS], ids=lambda file: file.stem)
def test_programs_print_as_they_were_and_rewrite_to_valid_stan(file):
    source = read_source(file, stanc_flags=["--allow-undefined"])
    again = Source(source.name, printed(source.code), source.stanc_flags)
    assert printed(again.code).replace("{", "").replace("}", "").split() == (
        again.code.replace("{", "").replace("}", "").split()
    )
    assert stanc_info(again) == stanc_info(source)
    for rewrite in read(source, None).fine, read(source, None).coarse:
        assert stanc_info(rewrite.source)["parameters"] == stanc_info(source)["parameters"]


def test_a_sum_of_thousands_of_predictors():
    predictor = " + ".join(f"b[{k}] * x[{k}]" for k in range(1, 2001))
    code = f"""data {{ vector[2000] x; real y; }} parameters {{ vector[2000] b; }}
               model {{ y ~ normal({predictor}, 1); }}"""
    assert read(Source("long", code), None).fine.sites[0].flow.data == {"x", "y"}
