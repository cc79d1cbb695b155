"""The methods paragraph, its JSON, and the HTML for notebooks."""

import json
import pickle
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from scipy import special, stats

import integrand as ig

ODD = "<b>$x_1$ & {laplace}"
# Five Poisson counts under a gamma(2) prior, less the counts' factorials.
TRUTH = special.gammaln(23) - 23 * np.log(6)


def counts(name="rate"):
    return ig.Model(
        lambda **v: 21 * np.log(v[name]) - 5 * v[name], {name: stats.gamma(2)}, vectorized=True
    )


MODEL = counts()


@pytest.fixture(scope="module")
def result():
    return ig.fit(MODEL, rng=7)


@pytest.fixture(scope="module")
def unreliable():
    with pytest.raises(ig.UnreliableError) as caught:
        ig.fit(MODEL, rng=0, max_calls=100)
    return caught.value.result


def facts_of(result):
    return json.loads(result.report("json"), parse_constant=pytest.fail)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_gives_the_integral_the_checks_the_seed_and_the_versions(result):
    text, facts = result.report(), facts_of(result)
    value, error = re.search(
        r"log evidence is (\S+), with a numerical error of (\S+)", text
    ).groups()
    assert abs(float(value) - TRUTH) < 4.5 * float(error) < 0.05
    assert (facts["value"], facts["error"]) == (
        result.log_evidence.value,
        result.log_evidence.error,
    )
    assert (facts["seed"], facts["calls"], facts["reliable"]) == (7, result.calls, True)
    assert facts["checks"].keys() == result.diagnostics.keys()
    meanings = [check.meaning for check in result.diagnostics.values()]
    versions = [f"integrand {ig.__version__}", f"SciPy {scipy.__version__}"]
    for part in ["seed was 7", facts["text"], *meanings, *versions, *facts["citations"]]:
        assert part in text
    with pytest.raises(ig.IntegrandError, match=r"one of \['text', 'json'\], not 'latex'"):
        result.report("latex")


@pytest.mark.parametrize(
    ("method", "options", "author"),
    [
        (ig.laplace, {}, "Tierney"),
        (ig.laplace, {"refine": True}, "Bornkamp"),
        (ig.quadrature, {}, "Naylor"),
        (ig.quadrature, {"rule": "sparse"}, "Heiss"),
        (ig.quadrature, {"rule": "adaptive"}, "Virtanen"),
        (ig.quadrature, {"rule": "normal-midpoint"}, "Naylor"),
        (ig.quadrature, {"rule": "logistic-midpoint"}, "Gelman"),
        (ig.importance, {"proposal": "prior"}, "Geweke"),
        (ig.bridge, {"draws": {"rate": stats.gamma(23, scale=1 / 6).rvs((4, 500), 0)}}, "Meng"),
        (ig.thermodynamic, {"n_particles": 16}, "Friel"),
        (ig.smc, {"n_particles": 16}, "Del Moral"),
        (ig.variational, {}, "Kucukelbir"),
    ],
)
def test_each_method_cites_its_own_paper(result, method, options, author):
    facts = facts_of(method(MODEL, check=result, rng=0, **options))
    own_part = facts["text"].split("The reference was")[0]
    assert re.search(rf"\({author}[^)]* \d{{4}}", own_part)
    assert any(entry.startswith(author) for entry in facts["citations"])
    assert facts["reference"]["value"] == result.log_integral.value


def test_a_loaded_result_reports_the_versions_that_made_it(result, tmp_path, monkeypatch):
    before = result.report(), result.report("json")
    result.save(tmp_path / "first")
    monkeypatch.setattr(scipy, "__version__", "99.0")
    ig.load(tmp_path / "first").save(tmp_path / "second")
    loaded = ig.load(tmp_path / "second")
    assert (loaded.report(), loaded.report("json")) == before


def test_a_file_without_versions_claims_none():
    old = ig.load(Path(__file__).parent / "parallel" / "data" / "version-1.integrand")
    assert facts_of(old)["versions"] == {}
    assert "does not record the versions" in old.report()


def test_a_report_owns_up_to_what_is_missing(unreliable):
    assert unreliable.report().startswith("This result is UNRELIABLE")
    assert (facts_of(unreliable)["reliable"], facts_of(unreliable)["error"]) == (False, None)
    assert "unknown numerical error" in ig.laplace(MODEL, check=False, rng=0).report()
    bare = ig.fit(ig.Model(lambda x: -x * x, {"x": ig.real()}, vectorized=True), rng=0)
    assert facts_of(bare)["integral"] == "log integral"
    assert "not an evidence" in bare.report()
    assert "no free parameters, holding rate=3" in ig.fit(MODEL.fix(rate=3)).report()


def test_names_stay_text(result):
    odd = ig.fit(counts(ODD), rng=0)
    assert ODD in odd.report()
    for shown in (odd, ig.compare({ODD: odd, "plain": result})):
        page = Page(shown._repr_html_())
        assert ODD in page.texts
        assert "b" not in page.tags


def test_the_html_holds_the_figures_and_the_verdict(result, unreliable):
    texts = Page(result._repr_html_()).texts
    assert f"log evidence: {result.log_evidence}" in texts
    assert float(texts[texts.index("rate") + 1]) == pytest.approx(23 / 6, abs=0.05)
    assert "UNRELIABLE" in unreliable._repr_html_()


def test_a_comparison_is_still_a_pandas_table(result):
    table = ig.compare({"free": result, "three": ig.fit(MODEL.fix(rate=3))})
    assert isinstance(table, pd.DataFrame)
    assert type(table[["probability"]]) is pd.DataFrame
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(table)), table)
    table["remark"] = ["<null>", None]
    texts = Page(table._repr_html_()).texts
    exact = special.expit(21 * np.log(3) - 15 - TRUTH)
    value, error = map(float, texts[texts.index("<null>") - 1].split(" ± "))
    assert abs(value - exact) < 4.5 * error < 0.02


def test_a_printed_table_hides_no_column_on_a_narrow_terminal(result):
    table = ig.compare({"free": result, "three": ig.fit(MODEL.fix(rate=3))})
    with pd.option_context("display.width", 40, "display.max_columns", 2):
        heading, _, free, _ = repr(table).splitlines()
        assert repr(result.summary()).split()[:5] == ["mean", "sd", "2.5%", "50%", "97.5%"]
    assert heading.split() == ["log_evidence", "log_bayes_factor", "bayes_factor", "probability"]
    value, error = map(float, re.findall(r"(\S+) ± (\S+)", free)[2])
    assert abs(value - np.exp(TRUTH - 21 * np.log(3) + 15)) < 4.5 * error < 0.02


def test_a_table_prints_when_it_is_long_or_holds_text(result):
    table = result.summary()
    table["mean"] = "about four"
    assert "about four" in repr(table)
    table = ig.compare([result] * 4)
    with pd.option_context("display.max_rows", 2):
        assert "[4 rows x 8 columns]" in repr(table)


def test_expectation_propagation_cites_its_paper():
    model = ig.glm(special.log_expit, {"beta": stats.norm(np.zeros(2))}, np.eye(2))
    assert "(Minka 2001)" in ig.expectation_propagation(model, check=False, rng=0).report()
