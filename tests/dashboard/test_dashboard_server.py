"""Who may read the dashboard, and what its pages hold."""

import gzip
import html
import json
import re
import socket
import sys
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from starlette.testclient import TestClient
from support import ANTHROPIC_PRICES, ROOT, exchange, prose, user

import token_optimizer.dashboard
from token_optimizer.cli import main
from token_optimizer.dashboard import charts, reading
from token_optimizer.dashboard.bills import Bill
from token_optimizer.dashboard.catalog import Catalog
from token_optimizer.dashboard.server import application
from token_optimizer.dashboard.timeline import Timeline
from token_optimizer.measure.prices import prices_for
from token_optimizer.measure.spending import priced, split
from token_optimizer.values import Usage

HISTORY = [user(), *exchange("c1", prose(1, 20_000))]
PATHS = ["/", "/tools", "/session?id=s", "/original?id=s&change=2"]


@pytest.fixture
def client(host):
    return TestClient(application(host, "secret"), "http://127.0.0.1:8000")


def signed(path):
    return f"{path}{'&' if '?' in path else '?'}token=secret"


def link(page, label):
    found = re.search(rf'<a href="([^"]*)">{label}</a>', page)
    return found and html.unescape(found[1])


@pytest.mark.parametrize("path", PATHS)
def test_a_page_needs_the_token_and_our_own_name(client, host, path):
    host.session("s").prepare(HISTORY)
    reply = client.get(signed(path))
    assert reply.status_code == 200
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert reply.headers["Referrer-Policy"] == "no-referrer"
    for wrong in (path, signed(path) + "x", signed(path) + "%C3%A9"):
        assert client.get(wrong).status_code == 403
    for name, status in {"localhost:9": 200, "other.test": 400, "127.0.0.1.test": 400}.items():
        assert client.get(signed(path), headers={"Host": name}).status_code == status
    assert client.post(signed(path)).status_code == 405


def test_the_command_serves_on_loopback_with_a_long_token(address):
    base, token = re.fullmatch(r"(http://127\.0\.0\.1:\d+/)\?token=(.+)", address).groups()
    opener = build_opener(ProxyHandler({}))
    with opener.open(address) as reply:
        assert b"No sessions yet" in reply.read()
    assert len(token) >= 32
    with pytest.raises(HTTPError, match="403"):
        opener.open(base)


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(main, ["dashboard", "--port", str(taken.getsockname()[1])])
    assert result.exit_code == 1
    assert "choose another with --port" in result.stderr


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "token_optimizer.dashboard.server")
    monkeypatch.delattr(token_optimizer.dashboard, "server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "token-optimizer[dashboard]" in CliRunner().invoke(main, ["dashboard"]).stderr


def test_it_writes_nothing(client, host, home):
    assert [client.get(signed(path)).status_code for path in PATHS] == [200, 200, 404, 404]
    assert not home.exists()
    host.session("s").prepare(HISTORY)
    before = host.log.records(), host.log.events("s"), sorted(home.rglob("*"))
    assert all(client.get(signed(path)).is_success for path in PATHS)
    assert (host.log.records(), host.log.events("s"), sorted(home.rglob("*"))) == before


def test_a_page_is_sent_again_only_when_it_has_changed(client, host):
    host.session("s").prepare([user()])
    known = {"If-None-Match": client.get(signed("/")).headers["ETag"]}
    assert client.get(signed("/"), headers=known).status_code == 304
    host.session("s").prepare(HISTORY)
    assert client.get(signed("/"), headers=known).status_code == 200


def test_every_session_is_reached_by_paging(client, host):
    for number in range(60):
        host.session(f"run-{number}")
    first = client.get(signed("/?start=junk")).text
    second = client.get(link(first, "Next")).text
    assert len(set(re.findall(r">(run-\d+)<", first + second))) == 60
    assert link(second, "Next") is None
    assert "No request yet" in client.get(link(second, "run-0")).text


def test_a_loss_is_shown_as_one(client, host):
    host.session("s").prepare([user()])
    assert re.search(r'Lost</h2><strong class="bad">≈ \$0\.000\d', client.get(signed("/")).text)


@pytest.mark.parametrize("text", ["x" * 13_000, prose(1, 13_000), "a\r\n\n" * 3300])
def test_the_pages_of_an_original_hold_all_of_it(client, host, monkeypatch, text):
    monkeypatch.setattr(reading, "PAGE_CHARS", 2500)
    monkeypatch.setattr(reading, "PAGE_LINES", 700)
    host.session("s").prepare([user(), *exchange("c1", text)])
    lines, url, pages = {}, signed(PATHS[-1]), []
    while url:
        pages.append(client.get(url).text.partition("What the model saw</h2>")[0])
        for number, line in re.findall(r'<span data-line="(\d+)"[^>]*>(.*?)</span>', pages[-1]):
            lines[int(number)] = lines.get(int(number), "") + line
        url = link(pages[-1], "Next")
    assert list(lines.items()) == list(enumerate(text.splitlines(), 1))
    assert len(pages) > 5
    assert f'data-line="{len(lines)}"' in client.get(link(pages[0], "End")).text
    assert 'data-line="1"' in client.get(link(pages[1], "Previous")).text


def test_a_checkpoint_leads_to_the_results_that_it_replaced(client, host):
    steps = (m for n in range(8) for m in exchange(f"c{n}", f"result {n} " + prose(n, 1100)))
    host.session("s", summarize=lambda _: "So far.").compact([user(), *steps])
    transcript = client.get(link(client.get(signed(PATHS[2])).text, r"\d+ messages")).text
    assert "result 1" in transcript
    first = client.get(link(transcript, r"sha256:\w+")).text
    assert "result 0" in first
    assert "result 1" not in first


def test_every_change_to_the_sample_opens_its_original(load):
    host = load()
    messages = json.loads((ROOT / "docs/samples/session.json").read_bytes())["messages"]
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            host.session("s", model="claude-sonnet-4-5").prepare(messages[:index])
    client = TestClient(application(host, "secret"), "http://localhost")
    changes = Timeline(host.log.events("s")).changes
    assert {"." in change.id for change in changes} == {True, False}  # When new, and in a cut.
    for change in changes:
        page = client.get(signed(f"/original?id=s&change={change.id}")).text
        assert ('data-line="1"' if change.originals else "no text was left out") in page
    assert all(change.subject for change in changes)


def test_another_sessions_original_is_out_of_reach(client, host):
    host.session("s").prepare(HISTORY)
    other = host.session("other").prepare([user(), *exchange("c1", prose(2, 20_000))])
    spill = re.search(r"sha256:\w+", other[-1]["content"])[0]
    assert "It cannot be read" in client.get(signed(f"{PATHS[-1]}&spill={spill}")).text


def test_damage_is_explained(client, host, home):
    host.session("s").prepare(HISTORY)
    next(home.rglob("artifacts/*.txt")).write_text("changed")
    assert "is corrupt" in client.get(signed(PATHS[-1])).text
    host.close()
    host.log.path.write_text("not a database" * 100)
    reply = client.get(signed("/"))
    assert (reply.status_code, "cannot be used" in reply.text) == (503, True)


def test_a_tool_costs_its_results_times_the_requests_that_carried_them(host):
    session, history = host.session("s", context_window=5000), [user()]
    sent = {"read": 0, "bash": 0}
    for number in range(30):
        tool = "read" if number % 3 else "bash"
        history += exchange(f"{tool}-{number}", prose(number, 1100 if number else 20_000), tool)
        for message in session.prepare(history):
            if message["role"] == "tool":
                sent[message["tool_call_id"][:4]] += session.agent.cost(message["content"])
    timeline = Timeline(host.log.events("s"))
    counted = {tool: counts["sent"] for tool, counts in timeline.tools.items()}
    assert counted == pytest.approx(sent, rel=0.01)
    assert timeline.tools["bash"]["shown"] < timeline.tools["bash"]["returned"]
    assert timeline.tools["read"]["results"] == 20
    assert sum(point.tokens for point in timeline.points) == session.projection()["promptTokens"]
    assert timeline.outgrown
    assert any(point.cut for point in timeline.points)


def test_the_parts_of_a_bill_follow_the_usage(host):
    session, history = host.session("s"), [user()]
    usages = [
        Usage(cache_write=10_000, output=100),
        Usage(cache_read=10_000, cache_write=2000, output=200),
        Usage(cache_write=13_000, output=300),
    ]
    for number, usage in enumerate(usages):
        session.prepare(history)
        session.record_usage(usage)
        history += exchange(f"c{number}", "ok")
    prices = session.agent.prices
    bill = Bill.of(session.projection(), None, ANTHROPIC_PRICES)
    assert (bill.billed, bill.is_estimate) == (pytest.approx(sum(map(prices.cost, usages))), False)
    assert sum(bill.parts.values()) == pytest.approx(bill.billed)
    assert bill.parts["output"] == pytest.approx(prices.cost(Usage(output=600)))

    session.prepare(history)
    assert Bill.of(session.projection(), None, ANTHROPIC_PRICES).is_estimate
    session.record_refusal()
    after = Bill.of(session.projection(), None, ANTHROPIC_PRICES)
    assert (after.parts, after.is_estimate) == (pytest.approx(bill.parts), False)


def test_a_call_is_split_by_what_was_sent_before():
    prices = prices_for(None, None, {"input": 1, "cacheRead": 0.1, "cacheWrite": 2, "output": 5})
    tokens = split(Usage(cache_read=3000, cache_write=9000, output=10), head=1000, before=10_000)
    assert {part: round(cost * 1e6) for part, cost in priced(tokens, prices).items()} == {
        "system_and_tools": 100,
        "history": 200,
        "rewrites": 14_000,
        "new_text": 4000,
        "output": 50,
    }


def test_a_session_with_unknown_prices_shows_tokens_and_no_money(load):
    host = load(profile="classic")
    host.session("s").prepare(HISTORY)
    client = TestClient(application(host, "secret"), "http://localhost")
    for path in PATHS[0], PATHS[2]:
        shown = client.get(signed(path)).text.partition("<main>")[2].partition("</main>")[0]
        assert "no known prices" in shown and "fewer tokens" in shown and "$" not in shown


def test_the_log_names_a_result_only_by_its_command_or_file(host):
    text = prose(1, 20_000)
    steps = [
        *exchange("a", text, command="pytest -v"),
        *exchange("b", text, "read", file_path="/srv/app/main.py"),
        *exchange("c", text, "type_into", keys="a password"),
        *exchange("d", "ok", command="export KEY=1"),
    ]
    host.session("s").prepare([user(), *steps])
    results = [event.data for event in host.log.events("s") if event.kind == "tool/result"]
    assert [each.get("subject") for each in results] == ["pytest -v", "app/main.py", None, None]


@pytest.mark.parametrize("stored", sorted(ROOT.glob("tests/core/stored/*.json.gz")))
def test_a_home_of_an_earlier_release_shows_every_page(client, host, home, stored):
    for name, content in json.loads(gzip.decompress(stored.read_bytes()))["files"].items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content.encode("latin-1"))
    session = client.get(link(client.get(signed("/")).text, "kept")).text
    originals = re.findall(r'href="(/original[^"]*)">[^<]', session)
    assert originals and "Prompt tokens" in session
    assert all('data-line="1"' in client.get(html.unescape(url)).text for url in originals)


TOKENS = st.integers(0, 10**8)


@given(st.lists(st.builds(charts.Point, TOKENS, TOKENS, st.none() | TOKENS), min_size=1))
def test_a_chart_stays_inside_its_frame(points):
    chart = charts.Chart(points)
    drawn = " ".join([*chart.line("tokens"), *chart.line("baseline"), *chart.line("threshold")])
    assert all(0 <= float(number) <= 100 for number in re.split("[ ,]", drawn))


def test_a_forks_page_lists_what_it_inherited(load):
    host = load(profile="classic")
    host.session("p").prepare([user(), *exchange("c", prose(1, 20_000))])
    host.session("f", parent="p", fork=True)
    catalog = Catalog(host)
    parents, forks = (catalog.timeline(catalog.record(id)).changes for id in "pf")
    assert [each.text for each in forks] == [each.text for each in parents] != []
