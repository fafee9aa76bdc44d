"""The dashboard and replay's page, in Chromium."""

import json

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect
from support import ROOT, exchange, prose, user

from token_optimizer.cli import main
from token_optimizer.measure.report import short_count

MARKUP = "</pre></title><script>alert(1)</script><img src=x onerror=alert(2)>\"'&amp;"
SOON = {"timeout": 15_000}


def test_from_the_totals_to_an_original(page, address, host):
    session = host.session("run 1/a", context_window=6000, summarize=lambda _: "So far.")
    history = [user(), *exchange("long", prose(0, 20_000) + "\nthe needle\n" + prose(1, 9000))]
    for number in range(16):
        session.prepare(history)
        history += exchange(f"c{number}", prose(number, 1100), "grep")
    session.recover_overflow(history[:-2])
    figures, fetched = session.projection(), []
    page.on("request", lambda request: fetched.append(request.url))

    page.goto(address)
    saved = page.locator(".card", has_text="Net tokens saved")
    expect(saved).to_contain_text(short_count(figures["netTokens"]))
    page.get_by_role("link", name="run 1/a").click()
    for line in ("polyline.with", "polyline.without"):
        points = page.locator(line).evaluate("line => line.points.length")
        assert points == figures["requests"]
    assert page.locator("line.summary").count() >= 1
    expect(page.locator("polyline.threshold")).to_be_attached()
    expect(page.locator("section", has_text="What each tool costs")).to_contain_text("grep")

    page.get_by_role("link", name="bash").click()
    original, seen = page.locator("pre").all()
    expect(original).to_contain_text("the needle")
    expect(seen).not_to_contain_text("the needle")
    assert original.bounding_box()["x"] < seen.bounding_box()["x"]
    page.get_by_label("Search the original").fill("NEEDLE")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Found 1 match")).to_be_visible()
    assert all(url.startswith(address.partition("?")[0]) for url in fetched)


def test_it_follows_an_agent_that_starts_later(page, address, load):
    page.goto(address)
    expect(page.locator("h1")).to_have_text("No sessions yet")
    session, history = load().session("late"), [user()]
    session.prepare(history)
    page.get_by_role("link", name="late").click()
    expect(page.locator(".lead")).to_contain_text("1 request")
    session.prepare([*history, *exchange("c1", "ok")])
    expect(page.locator(".lead")).to_contain_text("2 requests", **SOON)
    page.context.set_offline(True)
    expect(page.get_by_role("status")).to_have_text("Offline", **SOON)


def test_markup_stays_text(page, address, host):
    text = f"{MARKUP}\n{prose(1, 20_000)}\n\x1b[31m\x00\ud800{MARKUP}"
    host.session(MARKUP, model=MARKUP).prepare([user(), *exchange("c1", text, MARKUP)])
    page.goto(address)
    for _ in range(2):
        page.get_by_role("link", name=MARKUP).click()
        expect(page.locator("h1")).to_have_text(MARKUP)
        assert page.locator("main script, img").count() == 0
    for pane in page.locator("pre").all():
        expect(pane).to_contain_text(f"␛[31m␀\ufffd{MARKUP}")
    page.get_by_label("Search the original").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Found 2 matches")).to_be_visible()
    expect(page.get_by_label("Search the original")).to_have_value(MARKUP)


def test_both_colour_schemes_and_a_phone(page, address, host):
    host.session("x" * 200).prepare([user(), *exchange("c1", "y" * 30_000)])
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(address)
    for _ in range(2):
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.locator("td a").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    red = "() => parseInt(getComputedStyle(document.body).backgroundColor.slice(4))"
    light = page.evaluate(red)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(red) < 50 < 200 < light


@pytest.mark.parametrize("profile", ["lean", "all"])
def test_replays_page_stands_alone(page, tmp_path, profile):
    odd, report = tmp_path / "odd.json", tmp_path / "report.html"
    odd.write_text(json.dumps({"model": MARKUP, "messages": [user(), *exchange("c1", MARKUP)]}))
    arguments = [ROOT / "docs/samples/session.json", odd, "--profile", profile, "--html", report]
    result = CliRunner().invoke(main, ["replay", *map(str, arguments), "--json"])
    ratio, fetched = json.loads(result.stdout)["totals"]["bill_ratio"], []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(report.as_uri())
    expect(page.locator(".card").first).to_contain_text(f"{1 - ratio:.1%} less")
    expect(page.locator(".chart")).to_have_count(2)
    expect(page.locator("summary").last).to_contain_text(MARKUP)
    expect(page.get_by_role("heading", name="Profiles")).to_have_count(int(profile == "all"))
    assert page.locator("script, img").count() == 0
    assert fetched == [report.as_uri()]
