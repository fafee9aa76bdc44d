"""The dashboard in Chromium."""

import re
import shutil
import signal

import pytest
from playwright.sync_api import expect
from support import ANTHROPIC_PRICES, exchange, prose, user

from token_optimizer import Host
from token_optimizer.measure.holdout import HELD_OUT
from token_optimizer.measure.report import short_count
from token_optimizer.values import Usage, events

MARKUP = "</pre></title><script>alert(1)</script><img src=x onerror=alert(2)>\"'&amp;"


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
    saved = page.locator(".card", has_text="Saved")
    expect(saved).to_contain_text(short_count(figures["netTokens"]))
    page.get_by_role("link", name="run 1/a").click()
    for line in ("polyline.with", "polyline.without"):
        points = page.locator(line).evaluate("line => line.points.length")
        assert points == figures["requests"]
    assert page.locator("line.summary").count() >= 1
    expect(page.locator("polyline.threshold")).to_be_attached()
    expect(page.locator("section", has_text="What each tool costs")).to_contain_text("grep")

    page.get_by_role("link", name="bash", exact=True).click()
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
    expect(page.locator(".command")).to_have_text("token-optimizer run claude")
    page.locator(".command").click()  # It selects the command.
    session, history = load().session("late"), [user()]
    session.prepare(history)
    page.get_by_role("link", name="late").click()
    expect(page.locator(".lead")).to_contain_text("1 request")
    session.prepare([*history, *exchange("c1", "ok")])
    expect(page.locator(".lead")).to_contain_text("2 requests")


def test_markup_stays_text(page, address, host):
    text = f"{MARKUP}\n{prose(1, 20_000)}\n\x1b[31m\x00\ud800{MARKUP}"
    session = host.session(MARKUP, model=MARKUP, labels={"client": MARKUP, "project": MARKUP})
    session.prepare([user(), *exchange("c1", text, MARKUP, command=MARKUP[:60])])
    page.goto(address)
    page.get_by_label("Project").select_option(MARKUP)
    page.get_by_role("button").click()
    page.wait_for_url(re.compile("project="))
    for name in (MARKUP, MARKUP[:60]):
        page.get_by_role("link", name=name).click()
        expect(page.locator("h1")).to_have_text(name)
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


def dollars(locator):
    found = (re.search(r"(-?)\$([\d.]+)", text) for text in locator.all_inner_texts())
    return [float(each[1] + each[2]) for each in found if each]


def open_session(page, address, id="s"):
    page.goto(address.replace("/?", "/session?") + f"&id={id}")


def open_original(page, address, host, text):
    host.session("s").prepare([user(), *exchange("c1", text, command="make all")])
    open_session(page, address)
    page.get_by_role("link", name="make all").click()
    return page.locator("#original")


def test_it_says_what_was_billed_and_saved_and_where_the_rest_goes(page, address, proxied):
    usages = Usage(cache_write=90_000, output=900), Usage(cache_write=95_000, output=500)
    session = proxied("s", *usages, client="claude", project="/srv/shop")
    proxied("control", usages[0], client="claude", group=HELD_OUT)
    costs = list(map(session.agent.prices.cost, [*usages, usages[0]]))
    page.goto(address)
    billed, saved = page.locator(".card strong").all()
    expect(billed).to_have_text(f"${sum(costs):.2f}")
    expect(saved).to_have_text(f"≈ ${session.projection()['netMoney']:.2f}")
    parts = page.locator(".spending tr")
    assert sum(dollars(parts)) == pytest.approx(sum(costs), abs=0.03)
    assert dollars(parts.filter(has_text="other calls")) == [round(costs[2], 2)]
    expect(parts.filter(has_text="Rewrites after a cache miss")).to_be_visible()
    expect(page.locator("#sessions small")).to_have_text(
        ["claude · held out", "claude · /srv/shop · classic"]
    )
    page.get_by_role("link", name="control").click()
    expect(page.locator("main")).to_contain_text("as it is held out")
    expect(billed).to_have_text(f"${costs[2]:.2f}")


def test_sessions_are_sorted_and_filtered_and_amounts_look_alike(page, address, proxied, host):
    proxied("middle", Usage(uncached=200_000), client="codex", project="/srv/shop")
    proxied("dear", Usage(uncached=900_000), client="claude", project="/srv/shop")
    proxied("cheap", Usage(uncached=9000), client="claude", project="/srv/blog")
    host.session("forecast").prepare([user()])
    page.goto(address)
    names = page.locator("#sessions td a")
    assert set(map(len, re.findall(r"\$\d+\.(\d+)", page.inner_text("main")))) == {2}
    billed = page.locator("#sessions td:nth-child(2)").all_inner_texts()
    assert [text.startswith("≈") for text in billed] == [True, False, False, False]
    for order in (1, -1):
        page.get_by_role("link", name="Billed").click()
        expect(names).to_have_text(["dear", "middle", "cheap", "forecast"][::order])
    page.get_by_label("Client").select_option("claude")
    page.get_by_role("button", name="Filter").click()
    expect(names).to_have_text(["cheap", "dear"])
    page.get_by_label("Filter sessions").fill("SHOP")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["dear"])
    assert dollars(page.locator(".card strong").first) == dollars(page.locator("#sessions"))


def test_a_prefix_limits_every_page(page, serve, host):
    for id, tool in {"team/a": "ours", "other": "theirs"}.items():
        host.session(id).prepare([user(), *exchange("c1", prose(1, 20_000), tool)])
    _, address = serve("--prefix", "team/")
    page.goto(address)
    expect(page.locator("#sessions td a")).to_have_text(["team/a"])
    page.get_by_role("link", name="Tools").click()
    expect(page.locator("td:first-child")).to_have_text(["ours"])
    for path in ("session", "original"):
        url = address.replace("/?", f"/{path}?change=2&") + "&id="
        assert [page.goto(url + id).status for id in ("team/a", "other")] == [200, 404]


def test_each_archived_call_has_a_row_that_opens_its_own_text(page, address, load):
    session, history = load().session("s", model="claude-sonnet-4-5"), [user()]
    written = prose(99, 3000)
    history += exchange("w", "Written.", "write", path="src/new.py", content=written)
    for number in range(200):
        history += exchange(f"c{number}", prose(number, 3000), command=f"report --day {number}:")
        session.prepare(history)
    open_session(page, address)
    rows = page.locator("#cuts td a")
    assert rows.count() > 10 and "sha256" not in page.inner_text("#cuts")
    for words, name, text in [
        ("REPORT 113:", "report --day 113:", prose(113, 3000)),
        ("new.py", "src/new.py", written),
    ]:
        open_session(page, address)
        page.get_by_label("Filter by command, file or tool").fill(words)
        page.keyboard.press("Enter")
        expect(rows).to_have_text([name])
        rows.click()
        expect(page.locator("#original pre")).to_contain_text(text[:40])
    page.get_by_role("link", name="Result").click()
    expect(page.locator("#original pre")).to_have_text("Written.")


def test_end_and_previous_start_at_a_whole_line(page, address, host):
    lines = [f"row {number} " + "x" * (70 + number % 50) for number in range(1, 2801)]
    pane = open_original(page, address, host, "\n".join(lines))
    ends = []
    for link in ("End", "Previous"):
        pane.get_by_role("link", name=link).click()
        page.wait_for_load_state()
        first, last = pane.locator("[data-line]").first, pane.locator("[data-line]").last
        expect(first).to_have_text(lines[int(first.get_attribute("data-line")) - 1])
        ends += [int(each.get_attribute("data-line")) for each in (last, first)]
    assert ends[0] == len(lines) and ends[2] == ends[1] - 1 and ends[3] > 1


def test_the_rest_of_a_line_that_is_longer_than_a_page_says_so(page, address, host):
    pane = open_original(page, address, host, "x" * 150_000 + "\nlast")
    pane.get_by_role("link", name="End").click()
    expect(pane).to_contain_text("Lines 1 (continued) to 2 of 2")


def test_a_search_reaches_its_last_match_and_leads_there(page, address, host):
    lines = [f"{n} {'Needle' if n % 7 == 0 else 'hay'} {'x' * 60}" for n in range(1, 6001)]
    pane = open_original(page, address, host, "\n".join(lines))
    page.get_by_label("Search the original").fill("needle")
    page.keyboard.press("Enter")
    expect(pane).to_contain_text("Found 857 matches")
    pane.get_by_role("link", name="Next").click()
    expect(pane).to_contain_text("31 to 60 of 857")
    pane.get_by_role("link", name="End").click()
    expect(pane.locator("mark")).to_have_text(["Needle"] * 17)
    pane.get_by_role("link", name="5999").click()
    expect(pane.locator("[data-line='5999'] #place")).to_be_in_viewport()
    pane.get_by_role("link", name="Back to the matches").click()
    expect(pane).to_contain_text("841 to 857 of 857")


def test_it_is_not_live_while_text_is_selected_or_typed(page, address, host):
    host.session("first").prepare([user()])
    page.goto(address)
    status, names = page.get_by_role("status"), page.locator("#sessions td a")
    page.locator("h1").select_text()
    expect(status).to_have_text("Paused")
    page.get_by_label("Filter sessions").fill("half a wor")
    host.session("second").prepare([user()])
    page.get_by_label("Filter sessions").blur()
    expect(names).to_have_text(["second", "first"])
    expect(status).to_have_text("Live")
    expect(page.get_by_label("Filter sessions")).to_have_value("half a wor")


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs job control")
def test_it_tells_of_a_server_that_is_suspended_stopped_or_restarted(page, serve):
    server, address = serve()
    page.goto(address)
    status, advice = page.get_by_role("status"), page.get_by_role("alert")
    server.send_signal(signal.SIGSTOP)
    expect(status).to_have_text("Not responding")
    server.send_signal(signal.SIGCONT)
    expect(status).to_have_text("Live")
    server.terminate()
    server.wait()
    expect(status).to_have_text("Offline")
    expect(advice).to_contain_text("new address")
    serve("--port", re.search(r":(\d+)/", address)[1])
    expect(status).to_have_text("Restarted")
    expect(advice).to_contain_text("new address")


def test_it_tells_of_a_deleted_home_and_follows_the_next_one(page, address, host, home, load):
    host.session("old").prepare([user()])
    page.goto(address)
    host.close()
    shutil.rmtree(home)
    expect(page.get_by_role("status")).to_have_text("No log")
    expect(page.locator("main")).to_contain_text("has been deleted")
    load().session("new").prepare([user()])
    expect(page.locator("#sessions td a")).to_have_text(["new"])
    expect(page.get_by_role("status")).to_have_text("Live")


def test_each_dot_of_a_long_session_names_its_own_request(page, address, load):
    host = load(prices=ANTHROPIC_PRICES)
    session, history, cut_before = host.session("s", context_window=40_000), [user()], []
    for number in range(1, 171):
        cuts = session.projection()["cuts"]
        session.prepare(history)
        cut_before += [number] * (session.projection()["cuts"] > cuts)
        history += exchange(f"c{number}", prose(number, 3000))
    open_session(page, address)
    dots = page.locator("circle.cut")
    expect(dots).to_have_count(len(cut_before))
    assert {number % 2 for number in cut_before} == {0, 1}
    expect(page.locator(".key.cut")).to_have_text(f"After a cut ({len(cut_before)})")
    for dot, number in zip(dots.all(), cut_before, strict=True):
        dot.hover()
        assert page.locator("g:hover > title").text_content().startswith(f"Request {number}:")
    expect(page.locator("text.axis")).to_have_text(["Prompt tokens", "Request"])


def test_cache_misses_are_marked_with_their_cause(page, address):
    now = [1e9]
    with Host.load(clock=lambda: now[0]) as host:
        session = host.session("s", model="claude-sonnet-4-5")
        history, system = [user(prose(0, 30_000))], "Be brief."

        def request(hits):
            history.extend(exchange(f"c{len(history)}", prose(len(history), 4000)))
            session.prepare(history, system=system)
            forecast = session.agent.log.last(events.REQUEST).data["forecast"]
            read = forecast["cached"] * hits
            session.record_usage(Usage(cache_read=read, cache_write=forecast["tokens"] - read))

        request(hits=False)
        request(hits=True)
        request(hits=False)
        now[0] += 1200
        request(hits=False)
        system = "Be thorough."
        request(hits=False)
        history[0] = user(prose(1, 30_000))
        request(hits=False)
        request(hits=True)
        session.compact(history)
        request(hits=False)
    open_session(page, address)
    tips = page.locator("g:has(path.miss) > title").all_text_contents()
    assert [re.sub(":.*: ", ": ", tip) for tip in tips] == [
        "Request 3: unexplained",
        "Request 4: pause of 20 min",
        "Request 5: changed model, system prompt or tools",
        "Request 6: history changed by the agent",
        "Request 8: our cut",
    ]
    expect(page.locator("figcaption .miss")).to_have_count(5)
    expect(page.locator("#misses")).to_contain_text("pause of 20 min")


def test_on_a_phone_the_money_is_in_view_and_the_pagers_words_are_whole(page, address, proxied):
    for number in range(70):
        proxied(f"claude-{number:032}", Usage(uncached=900_000), project="/srv/" + "p" * 60)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(address + "&start=30")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for column in ("Billed", "Saved"):
        box = page.get_by_role("columnheader", name=column, exact=True).bounding_box()
        assert box["x"] + box["width"] <= 390
    heights = [each.bounding_box()["height"] for each in page.locator(".pager > *").all()]
    assert len(heights) == 5 and max(heights) < 25
