"""Which terms of the likelihood are those of the suspect outcomes."""

from collections.abc import Sequence

from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.language.flow import NameSet, flow_of
from pseudopost_py.language.outcomes import left_side
from pseudopost_py.language.reading import read
from pseudopost_py.language.sites import Site
from pseudopost_py.model.model import Model
from pseudopost_py.numerics.arrays import Bools
from pseudopost_py.stan.source import Source


def observed_with(
    source: Source, suspect: Sequence[str], observed: Sequence[str] | None
) -> tuple[str, ...] | None:
    """Return the `observed` option with any suspect that it lacks, such as a bare loss's data."""
    reading = read(source, None)
    known = reading.observed.names if observed is None else frozenset(observed)
    in_losses = flow_of(site for site in reading.fine.sites if not site.densities).values
    if unknown := [name for name in suspect if name not in known | in_losses]:
        raise _not_outcomes(unknown, sorted(known))
    if observed is None and known.issuperset(suspect):
        return None
    return tuple(sorted({*known, *suspect}))


def sites_of(model: Model, outcomes: Sequence[str]) -> Bools:
    """Return the likelihood's sites that are of `outcomes`. Refuses one that is of others too."""
    chosen, sites = frozenset(outcomes), model.sites(model.likelihood)
    with_a_density = frozenset().union(*(_on_the_left(model, site) for site in sites))
    of = {site: _outcomes(model, site, with_a_density) for site in sites}
    known = frozenset().union(*of.values())
    if unknown := [name for name in outcomes if name not in known]:
        raise _not_outcomes(unknown, sorted(known))
    running = model.sites(model.likelihood & model.runs)
    for site in running:
        if of[site] & chosen and of[site] - chosen:
            raise InputError(
                f"{model.quoted([site])} is one term of both {listing(sorted(of[site] & chosen))} "
                f"and {listing(sorted(of[site] - chosen))}, so it belongs to neither module. Write "
                "it as a density of the trusted outcome, and one of the suspect outcome given that."
            )
    inside = [site for site in sites if of[site] & chosen]
    outside = [site for site in running if of[site] - chosen]
    unnamed = (site for site in running if not of[site] and site.flow.parameters)
    return model.mask([*inside, *(s for s in unnamed if _goes_with(model, s, inside, outside))])


def _not_outcomes(names: Sequence[str], outcomes: Sequence[str]) -> InputError:
    return InputError(
        f"{listing(f'`{name}`' for name in names)} is not an outcome of the model: no term of its "
        f"likelihood is a density or a loss of that. Its outcomes are: "
        f"{listing(outcomes) or 'none'}."
    )


def _on_the_left(model: Model, site: Site) -> NameSet:
    densities = [*site.densities, *filter(None, [site.route.density])]
    lefts = (left_side(each, model.reading.containers) for each in densities)
    return frozenset().union(*lefts) & model.observed


def _outcomes(model: Model, site: Site, with_a_density: NameSet) -> NameSet:
    """Name a site's outcomes. In a bare loss, one that has a density elsewhere is a predictor."""
    found = frozenset(model.outcomes_of(site))
    return _on_the_left(model, site) or found - with_a_density or found


def _goes_with(model: Model, site: Site, inside: list[Site], outside: list[Site]) -> bool:
    """Say whether a term without an outcome, such as `-N * log(sigma)`, completes those `inside`.

    It goes with the side that has all its parameters, or failing that, with its count of rows.
    """
    if not outside:
        return True
    sides, rows = [flow_of(inside), flow_of(outside)], site.flow.counts | site.flow.extents
    for fits in (
        [site.flow.parameters <= side.parameters for side in sides],
        [bool(rows & (side.counts | side.extents)) for side in sides],
    ):
        if sum(fits) == 1:
            return fits[0]
    raise InputError(
        f"It is unclear which outcome {model.quoted([site])} belongs to. Add it to the target in "
        "the same statement as the rest of that outcome's density, or name its data in "
        f"{option('observed')}, and in {option('suspect')} too if it is module two's."
    )
