import base64
import json
import re
import shutil
from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import privacy_tables as tables
import pyarrow as pa
import pytest
from playwright.sync_api import sync_playwright
from privacy_stand_ins import HONEST, Trial

from rowloom.errors import InputError
from rowloom.expectations.contest import Score, choose
from rowloom.expectations.fidelity.scores import measure
from rowloom.expectations.report.page import render
from rowloom.expectations.report.section import describe
from rowloom.tables.inference import infer_schema

MARKUP = '"><script>document.title="taken"</script>'
CONTEST = choose(
    {"forest": Score(0.64, 0.01, 3, 2), "cascade": Score(0.53, 0.01, 4, 2), "copier": Score(0.5, 0, 97, 1)}
)


def section_of(trial, synthetic=None):
    synthetic = trial.output(HONEST["Sequential trees"]) if synthetic is None else synthetic
    verdict, fidelity = trial.verdict(synthetic, accepted=True), measure(trial.codec, *trial.sides, synthetic)
    section = describe(
        trial.codec, trial.sides[0], synthetic, verdict=verdict, fidelity=fidelity, generator="cascade", contest=CONTEST
    )
    return json.loads(json.dumps(section, allow_nan=False))


def with_charts(html):
    return html + "".join(base64.b64decode(svg).decode() for svg in re.findall(r'base64,([^"]+)', html))


@pytest.fixture(scope="module")
def section(trial):
    return section_of(trial)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Open a report offline. It fetches nothing, logs no error, fits the width and draws every chart."""

    def open_page(html, width=1280):
        (path := tmp_path / "report.html").write_text(html, encoding="utf-8")
        page, events = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(path.as_uri())
        assert events == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    return open_page


@pytest.mark.parametrize("width", [1280, 360])
def test_the_verdict_comes_first_and_the_rest_follows(show, section, width):
    page = show(render("shop", [section], operator=True, notes={"audit_log": "Excluded by name."}), width)
    assert page.inner_text("h1") == "Passed the privacy gate, with a coarse check"
    assert page.locator("h1").bounding_box()["y"] < 200
    assert page.locator("figure img").count() == 11
    text = page.inner_text("main")
    for part in ("Shape error", "AUC 0.53 against 0.64 for forest", "Extremes were clipped", "Excluded by name."):
        assert part in text
    assert "not differential privacy" in text


def test_markup_in_names_and_labels_stays_text(show):
    rng = np.random.default_rng(0)
    labels = [MARKUP, "$\\frac{$", "東京 & <b>", "bell\x07"]
    rows = pd.DataFrame({MARKUP: pd.Categorical(rng.choice(labels, 800)), 3: rng.normal(size=800), "x" * 300: 1})
    section = section_of(Trial(rows, infer_schema(rows, MARKUP)))
    page = show(render(MARKUP, [section], operator=True, notes={MARKUP: MARKUP}), 360)
    assert page.locator("script").count() == 0
    assert page.title().startswith(MARKUP)
    assert page.locator("h2").first.inner_text() == page.locator("figcaption b").first.inner_text() == MARKUP
    assert MARKUP in page.locator("figure img").first.get_attribute("alt")


def test_200_columns_show_the_worst_and_fold_the_rest_away(show):
    rows = tables.wide(600, columns=200)
    section = section_of(Trial(rows, infer_schema(rows)))
    page = show(render("wide", [section], operator=False))
    worst = max(section["columns"], key=lambda column: column["error"])
    assert page.locator("figure:visible").count() == 8
    assert page.locator("figcaption b").first.inner_text() == worst["name"]
    page.click("summary")
    assert page.locator("figure:visible").count() == 208
    assert len(section["pairs"]["names"]) == 20


def test_only_operators_see_scores_failures_and_remedies(trial):
    section = section_of(trial, trial.sides[0])
    analyst, operator = (render("shop", [section], operator=operator) for operator in (False, True))
    for secret in ("Excess", "Memorised", ">97<", "Failed:", "Lower the effort"):
        assert secret in operator
        assert secret not in analyst
    assert "Not fit to publish" in analyst


def test_no_report_holds_what_few_people_hold_even_of_a_refused_copy():
    """A regular customer's many rows make no value common."""
    rows = tables.purchases(1_000)
    regular = rows[:1].loc[[0] * 300].assign(plan="zyxplan", amount=987654.5, joined=pd.Timestamp("1931-05-06"))
    rows = pd.concat([rows, regular.assign(customer_id=7001), regular.assign(customer_id=7002)], ignore_index=True)
    trial = Trial(rows, infer_schema(rows, person=["customer_id"]))
    assert "zyxplan" in set(trial.sides[0]["plan"])
    section = section_of(trial, trial.sides[0])
    text = with_charts(render("shop", [section], operator=True)) + json.dumps(section)
    assert "gold" in text
    assert not re.search(r"zyxplan|987654|1931-05", text)


def test_every_bar_stands_for_ten_people_or_none(trial, section):
    shares = np.concatenate([column["real"] for column in section["columns"]])
    assert shares[shares > 0].min() >= round(100 * 10 / len(trial.sides[0]), 1)
    for column in section["columns"]:
        assert sum(column["real"]) == pytest.approx(100, abs=0.6)


def test_a_tiny_table_and_one_of_identifiers_alone_have_reports():
    rows = tables.customers(30)
    sections = [section_of(Trial(part, infer_schema(part))) for part in (rows, rows[["email"]])]
    assert "some data is unverified" in render("shop", sections, operator=True)


@pytest.mark.filterwarnings("error")
def test_every_type_is_gated_scored_and_charted():
    rng, n = np.random.default_rng(0), 3_000
    days = rng.integers(365, size=n)
    rows = pd.DataFrame(
        {
            "batch": pd.array(2**53 + 1 + 2 * rng.integers(40, size=n), "Int64"),
            "price": pd.array([Decimal(int(cents)) / 100 for cents in days * 7], pd.ArrowDtype(pa.decimal128(12, 2))),
            "dose": rng.uniform(1e-9, 5e-9, n).astype(np.float32),
            "ratio": np.where(rng.random(n) < 0.1, np.inf, rng.normal(size=n)),
            "seen": pd.to_datetime(1_704_067_200 + rng.integers(3e7, size=n), unit="s", utc=True).tz_convert(
                "Europe/Lisbon"
            ),
            "valid_to": [date.max if rng.random() < 0.3 else date(2025, 1, 1) + timedelta(int(d)) for d in days],
            "opens": [time(*divmod(int(minute), 60)) for minute in rng.integers(1_440, size=n)],
            "wait": pd.to_timedelta(rng.integers(9_000, size=n), "s"),
            "tier": pd.Categorical(rng.choice(["low", "high", None], n), ordered=True),
            "never": pd.Series(pd.NaT, range(n), "datetime64[us]"),
            "tags": [[f"tag {i}"] for i in range(n)],
            "blob": [rng.bytes(8) for _ in range(n)],
        }
    )
    trial = Trial(rows[:1_500], infer_schema(rows), spare=rows[1_500:])
    section = section_of(trial, trial.output(HONEST["Fresh real rows"]))
    assert section["operator"]["failed"] == []
    assert render("types", [section], operator=True).count("<img") == 10 + 1


def test_a_section_from_a_later_release_is_refused(section):
    with pytest.raises(InputError, match="format 99"):
        render("shop", [section | {"format": 99}], operator=False)
