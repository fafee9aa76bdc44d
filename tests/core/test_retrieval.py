import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

LINES = "".join(
    f"row {number} {'Needle' if number % 1000 == 0 else 'hay'}\n" for number in range(1, 9001)
)


@pytest.fixture
def session(load):
    host = load()
    session = host.session("s")

    def ask(text, **arguments):
        spill = host.context.archive(session.agent, text)
        return session.call_tool("retrieve_spill", {"spillId": spill, **arguments})

    session.ask = ask
    return session


@pytest.mark.parametrize(
    ("arguments", "start", "end"),
    [
        ({}, 0, 19_555),  # 44,000 bytes.
        ({"offset": -5, "limit": 0}, 0, 19_555),
        ({"offset": 10, "limit": 8192}, 10, 8202),
        ({"offset": 10, "limit": 99_999}, 10, 20_000),
        ({"offset": 19_990, "limit": 20.0}, 19_990, 20_000),
        ({"offset": 30_000}, 30_000, 20_000),
        ({"offset": 7, "limit": 3, "query": "", "startLine": 0, "endLine": None}, 7, 10),
    ],
)
def test_windows_count_code_points(session, arguments, start, end):
    text = "a🧠界\n" * 5000
    expected = f"Retrieved chars {start}-{end} of 20000.\n{text[start:end]}"
    assert session.ask(text, **arguments) == expected


def test_a_line_range_is_numbered(session):
    reply = session.ask(LINES, startLine=4999, endLine=5000)
    assert reply == "Retrieved lines 4999-5000 of 9000.\n4999: row 4999 hay\n5000: row 5000 Needle"
    assert "has 9000 lines" in session.ask(LINES, startLine=9001)


@given(
    st.lists(st.text("ab\r\u2028\ud800", max_size=5), min_size=1, max_size=30), st.integers(1, 700)
)
def test_following_the_advice_gives_every_line(session, some, times):
    lines, got, start = [*some * times, "end"], [], 1
    while start:
        header, *rows = session.ask("\n".join(lines), startLine=start).split("\n")
        assert len("\n".join(rows)) <= 44_000
        got += rows
        start = int(more[1]) if (more := re.search(r"startLine=(\d+)", header)) else 0
    assert got == [f"{number}: {line}" for number, line in enumerate(lines, 1)]


def test_a_line_too_long_to_show_goes_on_by_offset(session):
    header, _, shown = session.ask("first\n" + "x" * 50_000, startLine=2).partition("\n")
    assert header.endswith(f"Continue with offset={6 + len(shown)}.") and shown == "x" * 44_000


def test_a_search_shows_numbered_context_in_any_case(session):
    header, *rows = session.ask(LINES, query="needle", startLine=3000, endLine=4000).split("\n")
    assert header.startswith("Found 2 matches (9000 lines")
    assert rows[:6] == [
        *("2998: row 2998 hay", "2999: row 2999 hay", "3000: row 3000 Needle"),
        *("3001: row 3001 hay", "3002: row 3002 hay", "..."),
    ]


def test_a_search_of_one_huge_line_gives_offsets(session):
    text = "İ" * 1_300_000 + "the ANSWER is 42" + "y" * 1_400_000
    row = session.ask(text, query="answer").split("\n")[1]
    start, end, shown = re.fullmatch(r"1 \(chars (\d+)-(\d+)\): (.*)", row).groups()
    assert text[int(start) : int(end)] == shown and "the ANSWER is 42" in shown


@given(st.lists(st.sampled_from(["\n", "\n\n\n", "x" * 150, "x" * 500, None]), max_size=120))
def test_following_a_search_shows_every_match(session, pieces):
    text = "".join(piece or f"key{number}." for number, piece in enumerate(pieces))
    found, offset = set(), 0
    while offset is not None:
        reply = session.ask(text, query="KEY", offset=offset)
        assert len(reply) < 8400
        found |= set(re.findall(r"key\d+\.", reply))
        offset = int(more[1]) if (more := re.search(r"offset=(\d+)", reply)) else None
    assert found == set(re.findall(r"key\d+\.", text))


def test_a_query_is_never_a_pattern(session):
    assert session.ask("a" * 100_000, query="(a+)+$b").startswith("No match")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({}, "spillId is required"),
        ({"spillId": 7}, "as a string"),
        ({"spillId": "../../etc/passwd"}, "invalid SPILL_ID"),
        ({"spillId": "sha256:abc"}, "12 to 64 hex"),
        ({"spillId": "sha256:" + "0" * 64}, "will not help"),
        ({"spillId": "0" * 12, "offset": "ten"}, "offset must be an integer"),
        ({"spillId": "0" * 12, "limit": True}, "limit must be an integer"),
        ({"spillId": "0" * 12, "query": "q" * 300}, "at most 256"),
        ({"spillId": "0" * 12, "startLine": 5, "endLine": 2}, "endLine"),
        ({"spillId": "0" * 12, "start_line": 5}, "startLine"),
        ('{"spillId": ', "JSON object"),
        (None, "JSON object"),
    ],
)
def test_a_models_mistake_comes_back_as_advice(session, arguments, advice):
    reply = session.call_tool("retrieve_spill", arguments)
    assert reply.startswith("Error: ") and advice in reply


def test_an_unknown_tool_names_the_real_one(session):
    assert "retrieve_spill" in session.call_tool("retrieve", {})


def test_a_prefixed_name_is_the_same_tool(session):
    assert session.handles("mcp__spill__retrieve_spill") and not session.handles("retrieve_spills")
    assert session.call_tool("spill_retrieve_spill", {}).startswith("Error: invalid SPILL_ID")


SOURCE = "".join(f'def rate_{n}(net):\n    return "{n}" * net\n' for n in range(500))


def test_a_file_of_a_thousand_lines_comes_back_in_one_call(session):
    assert session.ask(SOURCE).partition("\n")[2] == SOURCE


def test_a_search_of_a_small_text_shows_all_of_it(session):
    text = "".join(f"line {word}\n" for word in "abcdefghijkl")
    for query, opening in (("line b", "Found 1 match"), ("absent", "No match")):
        header, *rows = session.ask(text, query=query).split("\n")
        assert header.startswith(opening) and len(rows) == 12


def test_numbered_lines_are_not_numbered_twice(session):
    read = "".join(f"{n:6}\t{line}\n" for n, line in enumerate(SOURCE.splitlines(), 1))
    assert session.ask(read, startLine=9, endLine=10).split("\n")[1:] == read.split("\n")[8:10]
    assert "\n     9\tdef rate_4(net):\n" in session.ask(read, query="rate_4(")


def test_written_text_comes_back_as_text_and_a_window_as_it_was(session):
    written = json.dumps({"file_path": "tax.py", "content": SOURCE})
    assert SOURCE in session.ask(written)
    assert 'return "7" * net\n' in session.ask(written, query='return "7"')
    assert session.ask(written, path="content").partition("\n")[2] == SOURCE
    assert session.ask(written, offset=0).partition("\n")[2] == written


ORDERS = [
    {
        "id": n,
        "title": "Café Mug" if n == 321 else "Kettle",
        "to": {"url": f"a/{n}", "paid": n != 40},
    }
    for n in range(600)
]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("query", ['"id":321', '"id": 321', "CAFÉ", "321,Café Mug"])
def test_json_is_found_however_it_is_spelled(session, query, indent):
    reply = session.ask(json.dumps(ORDERS, indent=indent), query=query)
    assert reply.startswith("Found") and "a/321" in reply and "Mug" in reply


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("data[?!(to.paid)].id", "[40]"),
        ("$.data[321].title", "Café Mug"),
        ("length(data[?id > `589`])", "10"),
        ("[price, ceil(price)]", "[9.90,10]"),
    ],
)
def test_a_path_selects_from_json(session, path, expected):
    text = f'HTTP/1.1 200 OK\n\n{{"price": 9.90, "data": {json.dumps(ORDERS)}}}\n'
    assert session.ask(text, path=path).partition("\n")[2] == expected


@pytest.mark.parametrize(
    ("text", "path", "advice"),
    [
        ('{"data": [1]}', "items[0]", "the keys data"),
        ('{"data": [1]}', "data[?", "path is JMESPath"),
        ('{"data": [1]}', "abs(data)", "path is JMESPath"),
        ('{"data": [1]}', "data" + "|[@,@][]" * 30, "too many copies"),
        ("plain words", "data", "path needs JSON"),
    ],
)
def test_a_path_that_finds_nothing_says_what_to_do(session, text, path, advice):
    assert advice in session.ask(text, path=path)
