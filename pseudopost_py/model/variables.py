"""What a program's text says of the variables that it reads and writes."""

from pseudopost_py.language.reading import read
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.source import Source


def written_variables(source: Source) -> list[str]:
    """Name the parameters, transformed parameters and generated quantities."""
    blocks = ("parameters", "transformed parameters", "generated quantities")
    return [name for name, each in read(source, None).variables.items() if each.block in blocks]


def data_variables(source: Source) -> list[str]:
    """Name the variables of the data block."""
    return list(read(source, None).in_block("data"))


def random_variables(program: Program) -> set[str]:
    """Name those that depend on a random number."""
    return {name for name, each in read(program.source, None).variables.items() if each.flow.random}


def row_variables(program: Program) -> set[str]:
    """Name those that are declared with an entry for each row of an outcome, as `y_rep[N]` is."""
    reading = read(program.source, None)
    sizes = {
        name: [size.name if size.variable else "" for size in each.sizes]
        for name, each in reading.variables.items()
    }
    counts = {size for name in reading.observed.names for size in sizes[name][:1] if size}
    return {name for name in sizes if counts.intersection(sizes[name])}
