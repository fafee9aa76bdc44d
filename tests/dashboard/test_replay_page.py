"""Replay's report as a page, in Chromium."""

import json

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect
from support import ROOT, exchange, user

from token_optimizer.cli import main

MARKUP = "</pre></title><script>alert(1)</script><img src=x onerror=alert(2)>\"'&amp;"
SAMPLE = ROOT / "docs/samples/session.json"
RED = "rgb(192, 47, 47)"


@pytest.fixture
def replay(page, tmp_path):
    """Opens the page of a replay, and returns its JSON."""

    def replay(*arguments):
        report = tmp_path / "report.html"
        words = ["replay", *map(str, arguments), "--html", str(report), "--json"]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        page.goto(report.as_uri())
        return json.loads(result.stdout)

    return replay


@pytest.fixture
def short(tmp_path):
    """Writes a session that is too short to pay for the retrieval tool's definition."""

    def short(name, model="claude-sonnet-4-5"):
        messages = [user(name), *exchange("c1", "ok")]
        (tmp_path / name).write_text(json.dumps({"model": model, "messages": messages}))
        return tmp_path / name

    return short


def test_it_stands_alone_and_names_stay_text(page, replay, short):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    replay(SAMPLE, short("odd.json", MARKUP))
    expect(page.locator(".chart")).to_have_count(2)
    expect(page.locator("summary", has_text="odd.json")).to_contain_text(MARKUP)
    assert page.locator("script, img").count() == 0
    assert fetched == [page.url]


def test_it_leads_with_the_bill_the_saving_and_the_command(page, replay):
    page.set_viewport_size({"width": 390, "height": 800})
    totals = replay(SAMPLE)["totals"]
    bill, saved = totals["baseline_bill"], totals["baseline_bill"] - totals["bill"]
    expect(page.locator(".card strong")).to_have_text([f"≈ ${bill:.2f}", f"≈ ${saved:.2f}"])
    expect(page.locator(".command")).to_have_text("token-optimizer run claude")
    expect(page.locator(".command")).to_be_in_viewport()
    expect(page.locator(".lead")).to_contain_text("scripted sample")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("#assumptions li:visible").count() <= 3 < page.locator("li").count()


def test_it_names_the_best_profile_its_losses_and_those_that_did_nothing(page, replay, short):
    report = replay(SAMPLE, *(short(f"{n}.json") for n in range(4)), "--profile", "all")
    findings, best = page.locator("#findings"), report["best_profile"]
    assert report["profiles"][best]["bill"] == min(p["bill"] for p in report["profiles"].values())
    expect(findings).to_contain_text(f"Choose the profile {best}")
    loss = report["profiles"][best]["dearer_by"]
    expect(findings).to_contain_text(f"costs more in 4 of 5 sessions, by ${loss:.4f}")
    idle = "native, balanced, cache-strict, savings, adaptive, custom"
    expect(findings).to_contain_text(f"{idle} did nothing, for lack of a tokenizer")
    lost = page.get_by_role("row", name="3.json").get_by_role("cell", name="-$")
    expect(lost).to_have_css("color", RED)


def test_a_loss_is_red_and_comes_with_no_command(page, replay, short):
    replay(short("only.json"))
    loss = page.locator(".card", has_text="Loss").locator("strong")
    expect(loss).to_contain_text("$0.000")
    expect(loss).to_have_css("color", RED)
    expect(page.locator(".command")).to_have_count(0)
