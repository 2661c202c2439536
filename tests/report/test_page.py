import base64
import pickle
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from fits import fitted

import pseudopost_py as pp
from pseudopost_py.report import figures, references
from pseudopost_py.results import hash_of

pytestmark = pytest.mark.filterwarnings("ignore::pseudopost_py.PseudopostWarning")


class Page(HTMLParser):
    """What a browser would find in a report."""

    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.links, self.text = source, set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    @property
    def figure_texts(self):
        images = [base64.b64decode(link.split(",")[1]) for link in self.links if "," in link]
        return {text for svg in images for text in ElementTree.fromstring(svg).itertext()}


@pytest.fixture
def report(tmp_path):
    def write(result, **options):
        pp.write_report(result, tmp_path / "report.html", **options)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write


@pytest.fixture(scope="module")
def ising():
    return fitted("ising", pp.ising_data(pp.bundled_data("ptsd")), draws=500)


def test_the_page_is_whole_and_reproducible(report, result):
    page = report(result)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert {"Naive posterior", "Infinitesimal jackknife", "mu[3]"} <= page.figure_texts
    for part in (
        f"{result.table['se'][0]:.4f}",
        "includes zero for 1 of 3 (mu[1])",
        "Giordano, R., & Broderick, T. (2023)",
        "Mark Lai's R package",
        f"NumPy{np.__version__}",
        "Seed of the adjustment0",
    ):
        assert part in page.text
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True}):
        assert report(pickle.loads(pickle.dumps(result))).source == page.source


def test_labels_stay_text(report, awkward):
    page = report(awkward, title="</title><script>{{ 7 * 7 }}")
    assert "script" not in page.tags
    assert "{{ 7 * 7 }}" in page.text
    for name in awkward.table["param"]:
        assert name in page.text
        assert name in page.figure_texts


def test_the_methods_say_what_ran(report, ising):
    result = ising.post().adjust(
        "beta", estimator="ofs", bread="hessian_map", dependence=pp.Cluster(np.arange(250) // 5)
    )
    text = report(result).text
    for part in "Shaby, B. A.", "posterior mode", "50 clusters of 5 units", "Hansen, B. E.":
        assert part in text
    assert "Giordano" not in text
    plain = ising.post().adjust(dependence=pp.Cluster(np.arange(250) // 5), correction="CR1")
    assert "49 degrees of freedom" in report(plain).text
    assert "Hansen" not in report(plain).text
    assert hash_of("", ising.model).sha256 in text
    assert "Seed of the fit1" in text


def close_ups(page):
    return re.findall(r'alt="Densities of (.*?)"', page.source)


def test_the_figures_cover_the_quantities_asked_for_flagged_or_not(report, flagged):
    page = report(flagged, params=["noise", "mu[2]"])
    assert close_ups(page) == ["noise", "mu[2]"]
    assert 'alt="SE ratios of noise to mu[2]"' in page.source
    assert "noise (flagged)" in page.figure_texts
    assert "Flagged quantities (noise)" in page.text
    assert "mu[1]" not in page.figure_texts


def test_of_many_quantities_those_asked_for_by_name_get_close_ups(report, result):
    many = result.derive({f"q[{i}]": lambda d: d["mu[1]"] for i in range(1, 15)})
    page = report(many, params=["q[9]", "q"])
    assert close_ups(page) == ["q[9]"]
    assert "These cover 1 of the 14 quantities" in page.text


def test_an_ising_fit_has_its_network_and_its_items_names(report, draws):
    pairs = ["sleep,anger", "sleep,numb", "anger,numb"]
    result = pp.PseudoPosterior(draws).adjust()
    assert "Network" not in report(result.table).text
    result.table.attrs["labels"] = {f"mu[{k}]": f"mu[{p}]" for k, p in enumerate(pairs, 1)}
    page = report(result)
    assert 'alt="The network"' in page.source
    assert "mu[sleep,numb]" in page.figure_texts
    assert not re.search(r"mu\[\d", page.text + " ".join(page.figure_texts))


def test_warnings_come_first(report, draws):
    short = pp.PseudoPosterior({name: values[:50] for name, values in draws.items()})
    text = report(short.adjust("mu[1]", estimator="naive")).text
    assert text.index("effective sample size") < text.index("Method: naive posterior")
    assert "no problem" not in text
    assert "we adjusted" not in text


def test_hashes_follow_the_content(ising):
    def digest(given):
        return hash_of("", given).sha256

    reordered = {name: np.asarray(ising.data[name]).tolist() for name in reversed(ising.data)}
    assert digest(ising.data) == digest(reordered) != digest(ising.data | {"use_priors": 0})
    table = ising.fit.draws_pd()
    assert digest(table) == digest(table.copy()) != digest(table.assign(beta=table["beta"] + 1e-9))


def test_panels_split_by_number_and_by_scale(result):
    table = result.table.iloc[[0] * 72].assign(param=["a", "b", *(f"c[{i}]" for i in range(70))])
    table.iloc[1, table.columns.get_indexer(["lo", "hi"])] = 1000, 2000
    assert [len(names) for names in figures._panels(table)] == [1, 1, 35, 35]


def test_every_citation_has_its_reference_and_every_reference_is_cited():
    source = "".join(file.read_text("utf-8") for file in Path(pp.__file__).parent.rglob("*.py"))
    keys = set(re.findall(r"\$([a-z]+\d{4}|lai)\b", source))
    assert keys == set(references._WORKS)
    text, works = references.with_citations("As in ($shaby2014; $binder1983).")
    assert text == "As in (Shaby, 2014; Binder, 1983)."
    assert [work[:6] for work in works] == ["Binder", "Shaby,"]


def test_modular_results(report):
    model, data = pp.bundled_model("biased_normal"), {"n1": 2, "z": [0, 1], "n2": 2, "w": [1, 2]}
    data |= {"nu2": 1} | {f"sigma_{name}": 1 for name in ("z", "w", "phi", "eta")}
    cut = pp.cut_posterior(
        {"phi": np.random.default_rng(1).normal(size=400)}, model=model, data=data
    )
    text = report(cut).text
    assert "Plummer, M. (2015)" in text
    assert hash_of("", model).sha256 in text
    assert "eta" in cut._repr_html_()
    assert "eta" in report(cut.propagation(outer=20, inner=20)).figure_texts
    path = pp.semi_modular_path(model=model, data=data, gammas=[0, 0.5], draws=400, name_lli=None)
    assert "γ = 0 and 0.5" in report(path).text
    assert "Carmona, C." in report(path[0.5], params="eta").text


def test_a_cut_of_a_joint_program_is_shown_beside_the_full_posterior(report):
    cut = pp.cut_posterior(model=pp.bundled_path("hpv"), data=pp.hpv_data(), suspect="ncases")
    assert "full posterior" not in report(cut, conflict=False).text
    page, conflict = report(cut, params="eta"), cut.conflict()
    slope = conflict.full.summary("eta[2]")["est"].item()
    for part in f"p = {conflict.p_value:.2g}", f"{slope:.4f}", "Hausman, J. A.", "phi[9]":
        assert part in page.text
    assert {"Cut", "Full", "Estimate and 90% interval"} <= set(page.figure_texts)
    data = pp.hpv_data() | {"overdispersion": 0}
    alone = pp.cut_posterior(cut, model=pp.bundled_path("hpv_quasi"), data=data, draws=400)
    assert "needs the joint program" in report(alone).text


def test_a_power_scaled_posterior_names_its_powers(report, ising):
    scaled = pp.power_scale(ising.fit, model=ising.model, data=ising.data, prior=1.25)
    text = report(scaled).text
    assert "same data, with the prior to the power 1.25 and the likelihood to the power 1." in text
    assert "Power of the prior" in text
    assert "updat" not in text


def test_updated_results(report, ising):
    new = pp.ising_data(pp.bundled_data("ptsd")[:5])
    updated = pp.update_posterior(ising.fit, model=ising.model, new_data=new)
    text = report(updated, inputs={"new data": new}).text
    assert f"The Pareto k of the weights was {updated.diagnostics['pareto_k']:.2f}" in text
    assert hash_of("", new).sha256 in text
    prior = pp.fit_prior(ising.fit, model=ising.model, data=ising.data)
    assert "multivariate normal" in report(prior).text
    sharded = pp.fit_shards([ising.data] * 2, model=ising.model, combine="meta", draws=400)
    assert all(part in report(sharded).text for part in ("meta-analysis", "heterogeneity"))


def test_tables_checks_and_other_things(report, result, draws):
    assert "infinitesimal jackknife" in report(result.table, params="mu[1]").text
    assert "Design effect" in report(result.design_effects()).text
    assert "A check failed" in report(pp.check_pl_requirements(draws, name_lli="nope")).text
    pointwise = result.table[["est"]].set_axis(["elpd"], axis=1).assign(refit=False)
    assert "Bürkner, P.-C." in report(pp.FutureValidation(pointwise, 1, 0.1, (), (), 0)).text
    with pytest.raises(pp.InputError, match="Cannot report on a dict"):
        report(draws)
