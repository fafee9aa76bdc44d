"""What each reducer keeps, restates and leaves out."""

import json

import pytest

from token_optimizer.reducers.output import Output, Restated
from token_optimizer.reducers.pipeline import BUILT_IN, Named, reduce

NOUNS = [a + b for a in ("ba", "ce", "di", "fo", "gu", "ha") for b in ("lin", "mor", "nut", "pex")]


def lines(template, count, **odd):
    rows = [template.format(i=i, noun=NOUNS[i % len(NOUNS)]) for i in range(count)]
    for at, row in odd.items():
        rows[int(at.removeprefix("at"))] = row
    return "".join(f"{row}\n" for row in rows)


def shown(text, command="./run", budget=None):
    reduction = reduce(Output(text, "any", {"command": command} if command else {}), budget)
    return reduction.text if reduction else text


def assert_keeps(text, *facts, share=0.3, command="./run", budget=None):
    result = shown(text, command, budget)
    assert [fact for fact in facts if fact not in result] == []
    assert len(result) < share * len(text)
    return result


@pytest.mark.parametrize("command", ["./run", ""])
@pytest.mark.parametrize(
    "text",
    [
        lines("{noun}==1.{i}", 200),
        lines("{noun} has {i} users", 200),
        "id,when,site\n" + lines("{i},3/{i}/2024,https://a.example/{noun}/{i}", 200),
        lines("3/{i}/2024", 200),
        lines("MSH|LAB|{i}\rPID|{noun}\rOBX|GLUCOSE|9{i}|mg/dL", 40),
        lines("Oslo,{i}%\r", 200).replace("\n", ""),
        lines("2026-01-02 10:00:00 Card payment to shop {i}.50", 200),
        lines("Oslo  Sun Mar 26 01:00:00 2{i:03} UT is Mar 26 02:00:00 2{i:03}", 200),
        lines("  ✓ {noun} is included", 200),
        "name,result\n" + lines("{noun} {i},PASS", 200),
        "at\tlevel\tmessage\n" + lines("12:00:00\tINFO\tjob {i} done", 200),
        lines("Epoch {i}/200 loss=0.{i} accuracy=0.9{i}", 200),
        "# Logging\n\n```\n" + lines("12:00:00 INFO job {i} done", 200) + "```\n",
        lines("tests/a.py::test_{noun}_{i}", 72) + "\n72 tests collected in 0.1s\n",
        lines("- name: {noun}-{i}\n  status:\n    phase: Done", 80),
    ],
    ids=range(15),
)
def test_what_is_not_noise_stays(text, command):
    assert shown(text, command) == text


@pytest.mark.parametrize("command", ["tail -n 300 a.log", "./run | grep job", "cat expected.md"])
def test_noise_that_was_asked_for_stays(command):
    text = lines("12:00:00 INFO job {i} done", 300)
    assert shown(text, command) == text != shown(text)


def test_a_redrawn_line_keeps_its_last_state_and_any_failure():
    bar = "".join(f"fetch {n}%\r" for n in range(100))
    assert shown(f"{bar}fetch 100%\r\ndone\n") == f"[chars 0-{len(bar)} omitted]\nfetch 100%\ndone"
    assert "mirror timed out" in shown(f"{bar}mirror timed out\r{bar}")


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("12:00:{i:02} rekord {i} zapisany dobrze", "12:00:09 rekord 9 pominięty, brak adresu"),
        ("订单{i}对账成功", "订单40金额不一致"),
        ('10.0.0.1 - "GET /a/{i} HTTP/1.1" 200 11', '10.0.0.1 - "GET /a/40 HTTP/1.1" 503 11'),
        ("INFO job {i} took 1{i:02}ms", "INFO job 40 took 95000ms"),
        ("INFO user {noun} logged in", "INFO user root logged out"),
        ("Downloading {noun}-1.{i}.whl", "Downloading pay failed"),
    ],
)
def test_the_rare_line_of_a_log_stays_whatever_its_words(usual, odd):
    assert_keeps(lines(usual, 100, at40=odd), odd, share=0.45)


def test_different_messages_are_not_called_similar():
    result = shown(lines("INFO sync stored batch {i}\nINFO sync fetched page {i}", 100))
    assert "stored batch 0 [+98 similar]\nINFO sync fetched page 0 [+98 similar]" in result


def test_passes_are_counted_even_if_their_titles_mention_errors():
    text = lines("  ✓ throws an error for {noun}", 60) + "60 passing\n"
    assert_keeps(text, "[+59 similar]", "60 passing")


def test_what_a_passing_test_printed_is_not_taken_for_a_heading():
    assert_keeps(lines("  ✓ pays {noun}", 90, at40="total = 41") + "89 passing\n", "total = 41")


def test_a_failure_keeps_its_whole_comparison():
    diff = lines('-   "row{i}": 1,', 30)
    text = lines("✓ case {i}", 400) + f"AssertionError: objects differ\n\n{diff}\n1 failed\n"
    assert_keeps(text, diff)


def test_passes_in_an_unknown_form_are_known_by_their_count():
    titles = [f"  * {' '.join(NOUNS[i % 23 :][: 1 + i % 7])} [L#{i}]" for i in range(120)]
    titles.insert(60, "  1) pays twice\n     Assertion failed\n     left: 41")
    assert_keeps("\n".join([*titles, "120 tests, 1 failure"]), "pays twice", "left: 41")


def test_errors_stay_whole_among_repeated_warnings():
    error = "pay.c:7:3: error: ‘fee’ undeclared\n    7 |   fee = 1;\n      |   ^~~"
    warning = "{noun}.c:{i}:5: warning: unused variable ‘v{i}’\n  {i} | int v{i};\n      |     ^"
    text = lines(warning, 50, at20=error) + "1 error, 49 warnings\n[exit code: 1]"
    assert assert_keeps(text, error, "[+48 similar]").count("warning:") == 1


@pytest.mark.parametrize("severity", ["error", "warning"])
def test_a_repeated_message_names_every_place(severity):
    text = lines("src/{noun}.ts:{i}:1: " + severity + ": a string is not a number here at all", 48)
    assert_keeps(text, *(f"src/{NOUNS[i % 24]}.ts:{i}:1" for i in range(48)), share=0.5)


def test_errors_whose_explanations_differ_are_not_the_same():
    text = lines("A.java:{i}: error: cannot find symbol\n  x.y();\n   ^\n  symbol: {noun}", 24)
    assert shown(text) == text


def test_a_linters_finding_is_placed_in_its_file():
    text = lines("src/{noun}.js\n  3:1  error  Unexpected var, use let or const instead\n", 24)
    assert_keeps(text, "src/hapex.js:3:1", share=0.5)


def test_notes_inside_a_library_go_even_if_they_say_failed():
    note = "/usr/include/c++/ostream:{i}:7: note: deducing {noun} failed\n  {i} | put({noun})"
    assert_keeps("a.cpp:7:1: error: no match\n" + lines(note, 48) + "stop\nexit 1\n", "a.cpp:7:1")


def test_a_trace_keeps_every_cause_and_the_projects_frames():
    library = lines("\tat org.springframework.web.{noun}.call(Filter.java:{i})", 40)
    loop = "\tat shop.Tree.walk(Tree.java:8)\n" * 200
    text = f"java.lang.IllegalStateException: outer\n{library}\tat shop.Api.get(Api.java:3)\n"
    text += f"Caused by: java.lang.StackOverflowError\n{loop}\tat shop.Main.run(Main.java:5)\n"
    assert_keeps(text, "outer", "Api.java:3", "StackOverflowError", "Tree.java:8", "Main.java:5")


def test_json_states_keys_once_and_never_respells_a_number():
    text = "[" + lines('{{"id": {i}, "price": 1.{i}0, "big": 1E+400}},', 100).strip(",\n") + "]"
    result = assert_keeps(text, "\n70,1.700\n", "big:1E+400")
    assert result.count("price") == 1 and isinstance(result, Restated)


@pytest.mark.parametrize(
    ("text", "command"),
    [
        (json.dumps([{"a": n} for n in range(50)], indent=2), "cat package.json"),
        (json.dumps([{"a": n} for n in range(50)], indent=2), "git show HEAD:package.json"),
        ('{\n  "a": 1,\n  "a": 2\n}', "./run"),
    ],
    ids=["read", "named", "repeated-key"],
)
def test_json_that_must_stay_exact(text, command):
    assert shown(text, command) == text


def test_json_under_a_budget_keeps_names_and_rare_values_at_any_depth():
    groups = [
        {"meta": {"name": f"{a}-{b}"}, "notes": a * 40, "rules": [{"from": [{"net": "10.0/16"}]}]}
        for a in NOUNS
        for b in NOUNS
    ]
    groups[300] = {**groups[300], "rules": [{"from": [{"net": "10.0/16"}] * 50 + [{"net": "any"}]}]}
    names = [group["meta"]["name"] for group in groups]
    assert_keeps(json.dumps({"groups": groups}), *names, "any", "[path groups[", budget=12_000)


def test_a_map_of_records_under_a_budget_keeps_its_keys_and_its_rare_record():
    nodes = {f"n{i}": {"state": "draining" if i == 261 else "ready"} for i in range(900)}
    assert_keeps(json.dumps(nodes, indent=2), '"n261":{"state":"draining"}', "n700", budget=6000)


@pytest.mark.parametrize("gap", [",", "\t", " | "])
@pytest.mark.parametrize("head", ["id,city,kg,by\n", "0,Oslo,1000,x\n"])
def test_a_table_under_a_budget_keeps_its_header_and_odd_rows(gap, head):
    text = head + lines("{i},Oslo,1{i:04},x", 9000, at5000="5,Lima,1050,x", at6000="9,Oslo,-4,x")
    assert_keeps(text.replace(",", gap), head.replace(",", gap), "Lima", "-4", budget=2000)


def test_a_table_states_a_column_with_one_value_once():
    result = shown("NAME      OWNER   AGE\n" + lines("{noun:10}root    {i}", 24))
    assert result.startswith("[In each of these 24 rows OWNER is root]\nNAME\tAGE\nbalin\t0\n")


def page(body):
    return (
        f"<html><style>{'p{}' * 200}</style><script>var a;</script><p>{' '.join(NOUNS)}</p>{body}"
    )


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ('<nav><a href="/cart">Cart</a></nav>', "[Cart](/cart)"),
        ('<img src="t.svg" alt="Included">', "![Included]"),
        ("10<sup>5</sup> is <del>not</del> safe", "10<sup>5</sup> is ~~not~~ safe"),
        ('<table><tr><th>A<tr><td><i class="tick" title="Yes"></i></table>', "(Yes)"),
        ('<span style="text-decoration: line-through">$5</span>', "~~$5~~"),
        ('<form action="/s"><input name="q" value="mug"></form>', 'action="/s"'),
        ('<script type="application/ld+json">{"price": 3}</script>', '{"price": 3}'),
        ("<pre>x\n  y</pre><p hidden>later</p>", "x\n  y\n```\n\nlater"),
    ],
)
def test_html_keeps_what_its_tags_mean(markup, expected):
    assert_keeps(page(markup), expected, share=0.6)


@pytest.mark.parametrize("command", ["cat a.html", "curl a | head -50", "git show HEAD:a.html"])
def test_html_that_was_asked_for_as_markup_stays(command):
    assert shown(page("<p>x</p>"), command) == page("<p>x</p>")


def test_a_page_that_scripts_draw_stays():
    text = f"<html><div id=app></div><script>{'draw();' * 300}</script></html>"
    assert shown(text) == text


def test_a_snapshot_keeps_every_name_and_ref():
    item = '  - link "{noun}" [ref=e{i}] [cursor=pointer]:\n    - /url: /p/{i}'
    rows = [f'\n link "{NOUNS[i]}" [ref=e{i}] → /p/{i}' for i in range(24)]
    assert_keeps("- main [ref=e99]:\n" + lines(item, 24), *rows, share=0.7, command="")


def test_a_search_keeps_every_match_as_it_was():
    result = shown(lines("src//a.py:{i}:    // pay({noun})", 300), "grep -rn pay src//")
    assert result == "src//a.py\n" + lines("{i}:    // pay({noun})", 300).rstrip()


def test_a_listing_loses_only_installed_packages_that_it_did_not_name():
    text = lines("./src/{noun}.py", 24) + lines("./node_modules/{noun}/index.js", 24)
    gap = "[lines 25-48 omitted: paths under ./node_modules/]"
    assert shown(text, "find .") == f"./src/{{{'.py,'.join(NOUNS)}.py}}\n{gap}"
    assert "hapex/index.js" in shown(text, "find . ./node_modules")


def diff(path, count):
    header = f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1 +1,{count} @@\n"
    return header + lines("+line {i}  ", count)


def test_a_diff_folds_lock_files_and_nothing_else():
    text = diff("a.py", 90) + diff("uv.lock", 900) + diff("b.py", 9) + "exit 1"
    assert_keeps(text, diff("a.py", 90), diff("b.py", 9) + "exit 1", "+900 -0", command="git diff")
    assert shown(text, "git diff a.py uv.lock b.py") == text


def test_a_diff_over_budget_loses_its_largest_file_first():
    result = shown(diff("big.py", 900) + diff("small.py", 90), "git diff", budget=2000)
    assert "+++ b/big.py" in result
    assert diff("small.py", 90) in result


def test_a_budget_leaves_a_file_its_exact_start_and_end():
    text = lines("row {i}", 100)
    assert shown(text, "cat a.py", 200).startswith(text[:130])
    assert shown(text, "cat a.py", 200).endswith("omitted]\nrow 98\nrow 99\n")


@pytest.mark.parametrize("count", [100, 600])
def test_a_budget_names_every_file_with_an_error(count):
    text = "".join(
        lines(f"src/{noun}.ts:{{i}}:1: error: no name '{{noun}}{{i}}'", count) for noun in NOUNS
    )
    assert_keeps(text, *(f"src/{noun}.ts" for noun in NOUNS), budget=3000)


def test_a_budget_names_every_file_of_a_search():
    text = "".join(lines(f"src/{noun}.py:{{i}}:    pay({{i}})", 300) for noun in NOUNS)
    assert_keeps(text, *(f"src/{noun}.py" for noun in NOUNS), command="rg -n pay", budget=3000)


def test_under_a_budget_a_row_stays_under_its_heading():
    block = "===== {noun}\n" + "[bot] coverage is fine\n" * 100
    text = lines(block, 24, at13=block.format(noun="pay") + "[ann] do not merge this yet")
    result = shown(text, budget=2500)
    assert result[: result.index("do not merge")].rpartition("===== ")[2].startswith("pay")


@pytest.mark.parametrize("layout", ["Chunk 1\nProcess exited with code 3\n{}", "{}[exit code: 3]"])
def test_an_exit_status_outlasts_a_budget(layout):
    result = shown(layout.format(lines("{noun} failed at {i}", 300)), budget=300)
    assert "with code 3" in result or result.endswith("[exit code: 3]")


@pytest.mark.parametrize("joint", ["\n", ","])
def test_a_very_large_output_keeps_its_rare_row_and_its_end(joint):
    text = lines('{{"n":{i},"s":"up"}}', 60_000, at31000='{"n":0,"s":"zombie"}')
    assert_keeps(text.replace("\n", joint), "zombie", "59999", share=0.01, budget=10_000)


@pytest.mark.parametrize(
    "saved", [lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r\n")], ids=["bom", "crlf"]
)
@pytest.mark.parametrize(
    "text",
    [
        lines("INFO job {i} sent", 90, at40="INFO job lost"),
        "id   | state\n" + lines("{i:4} | {noun}", 90),
        lines('{{"id": {i}, "by": "{noun}"}}', 90),
        lines("src/shop/{noun}.py", 24),
    ],
    ids=["log", "table", "json", "paths"],
)
def test_a_byte_order_mark_or_crlf_changes_nothing(saved, text):
    assert shown(saved(text)) == shown(text) != text


def test_another_packages_reducer_goes_first_and_may_decline():
    mine = Named("mine", lambda output, budget: "short" if output.tool == "mine" else None)
    text = lines("INFO saved row {i}", 50)
    assert reduce(Output(text, "mine"), None, (mine, *BUILT_IN)).reducer == "mine"
    assert reduce(Output(text, "bash"), None, (mine, *BUILT_IN)).reducer == "noise"
