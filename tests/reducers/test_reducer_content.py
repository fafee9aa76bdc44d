"""What each reducer keeps and what it folds."""

import json

import pytest

from token_optimizer.reducers.output import Output
from token_optimizer.reducers.pipeline import BUILT_IN, Named, reduce

NOUNS = [a + b for a in ("ba", "ce", "di", "fo", "gu", "ha") for b in ("lin", "mor", "nut", "pex")]


def lines(template, count, **odd):
    rows = [template.format(i=i, noun=NOUNS[i % len(NOUNS)]) for i in range(count)]
    for at, row in odd.items():
        rows[int(at.removeprefix("at"))] = row
    return "".join(f"{row}\n" for row in rows)


def shown(text, command="./run", budget=None):
    reduction = reduce(Output(text, "bash", {"command": command}), budget)
    return reduction.text if reduction else text


def assert_keeps(text, *facts, share=0.25, command="./run"):
    result = shown(text, command)
    assert [fact for fact in facts if fact not in result] == []
    assert len(result) < share * len(text)
    return result


def test_colours_and_redrawn_lines_go_but_a_failure_on_the_way_stays():
    text = "\x1b[32mfetch\x1b[0m 1%\rfetch 50%\rmirror timed out\rfetch 100%\r\n\x1b]0;t\x07done\n"
    assert shown(text) == "mirror timed out fetch 100%\ndone"


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("12:00:{i:02} rekord {i} zapisany poprawnie", "12:00:09 rekord 9 pominięty, brak adresu"),
        ("订单{i}对账成功", "订单40金额不一致"),
        ('10.0.0.1 - "GET /a/{i} HTTP/1.1" 200 11', '10.0.0.1 - "GET /a/40 HTTP/1.1" 503 11'),
        ("job {i} took 1{i:02}ms", "job 40 took 95000ms"),
        ("step {i} loss=0.{i}5", "step 40 loss=nan"),
    ],
)
def test_the_rare_line_stays_whatever_its_words(usual, odd):
    assert_keeps(lines(usual, 100, at40=odd), odd)


def test_a_rare_field_brings_its_record():
    record = "- name: {noun}-{i}\n  status:\n    phase: Done"
    odd = "- name: odd-one\n  status:\n    phase: Evicted"
    assert_keeps(lines(record, 80, at50=odd), odd)


def test_passes_are_counted_even_if_their_titles_mention_errors():
    text = lines("  ✓ throws an error for {noun}", 60) + "60 passing\n"
    assert_keeps(text, "[+59 similar]", "60 passing")


def test_what_a_passing_test_printed_is_not_taken_for_a_heading():
    assert_keeps(lines("  ✓ pays {noun}", 90, at40="total = 41") + "89 passing\n", "total = 41")


def test_a_failure_keeps_its_whole_comparison():
    diff = lines('-   "row{i}": 1,', 30)
    text = lines("✓ case {i}", 400) + f"AssertionError: objects differ\n\n{diff}\n1 failed\n"
    assert_keeps(text, diff)


def test_errors_stay_whole_among_repeated_warnings():
    error = "pay.c:7:3: error: ‘fee’ undeclared\n    7 |   fee = 1;\n      |   ^~~"
    warning = "{noun}.c:{i}:5: warning: unused variable ‘v{i}’\n  {i} | int v{i};\n      |     ^"
    text = lines(warning, 50, at20=error) + "1 error, 49 warnings\n[exit code: 1]"
    assert assert_keeps(text, error, "[+48 similar]").count("warning:") == 1


def test_distinct_errors_of_one_template_all_stay():
    text = lines("a.ts:{i}:1: error: no property '{noun}'", 24) + lines("built {i}", 400)
    assert_keeps(text, *NOUNS)


def test_a_message_under_a_banner_is_part_of_its_diagnostic():
    block = "a.ts:{i}:1 parse ━━━━━━━━\n\n  × expected a semicolon\n\n  > {i} │ x\n"
    odd = "a.ts:30:1 parse ━━━━━━━━\n\n  × unterminated string literal in a template\n"
    assert_keeps(lines(block, 60, at30=odd), "unterminated string", "a.ts:30:1")


def test_a_message_under_a_bare_location_is_part_of_its_diagnostic():
    block = "{noun}.f90:{i}:5:\n\n  {i} | k = a\n    |     1\nWarning: Possible change of value"
    odd = "pay.f90:6:9:\n\n  6 | a = rate\n    |     1\nError: Symbol has no type"
    assert_keeps(lines(block, 60, at30=odd), odd, "balin.f90:0:5: [+58 similar]")


def test_a_location_under_its_message_is_part_of_its_diagnostic():
    block = "[WARNING] Duplicate key\n\n    {noun}.js:{i}:2:\n      {i} │ id\n"
    odd = "[ERROR] Could not resolve\n\n    pay.js:3:7:\n      3 │ import x\n"
    assert_keeps(lines(block, 60, at30=odd), odd)


def test_notes_inside_a_library_go_even_if_they_say_failed():
    note = "/usr/include/c++/ostream:{i}:7: note: deducing {noun} failed\n  {i} | put({noun})"
    assert_keeps("a.cpp:7:1: error: no match\n" + lines(note, 48) + "stop\nexit 1\n", "a.cpp:7:1")


def test_passes_in_an_unknown_form_are_known_by_their_count():
    titles = [f"  * {' '.join(NOUNS[i % 23 :][: 1 + i % 7])} [L#{i}]" for i in range(120)]
    titles.insert(60, "  1) pays twice\n     Assertion failed\n     left: 41")
    assert_keeps("\n".join([*titles, "120 tests, 1 failure"]), "pays twice", "left: 41")


def test_tests_that_were_listed_and_not_run_all_stay():
    text = "".join(f"tests/a.py::test_{a}_{b}\n" for a in NOUNS for b in NOUNS[:3])
    assert text in shown(f"{text}\n72 tests collected in 0.1s\n")


def test_a_failure_keeps_the_title_of_its_section_and_other_titles_go():
    odd = "t/pay.t\n" + lines("ok {i}", 4) + "not ok 5"
    text = lines("t/{noun}.t\n" + lines("ok {i}", 9).rstrip(), 24, at12=odd) + "Result: FAIL\n"
    assert NOUNS[5] not in assert_keeps(text, "t/pay.t", "not ok 5")


def test_a_rare_finding_keeps_the_name_of_its_file():
    usual = "{noun}.html\n" + "H005 Tag should have a lang attribute\n" * 20
    text = lines(usual, 24, at9=usual.format(noun="pay") + "H9 Orphan")
    assert_keeps(text + "\n478 errors\n", "pay.html", "H9 Orphan")


@pytest.mark.parametrize("layout", ["Chunk 1\nProcess exited with code 3\n{}", "{}[exit code: 3]"])
def test_an_exit_status_outlasts_a_budget(layout):
    result = shown(layout.format(lines("{noun} failed at {i}", 300)), budget=200)
    assert "with code 3" in result or result.endswith("[exit code: 3]")


def test_a_hosts_note_in_brackets_is_not_taken_for_a_prefix():
    assert_keeps(lines("tick {i}", 200, at90="[Connection reset]"), "[Connection reset]")


def test_a_trace_keeps_every_cause_and_the_projects_frames():
    library = lines("\tat org.springframework.web.{noun}.call(Filter.java:{i})", 40)
    loop = "\tat shop.Tree.walk(Tree.java:8)\n" * 200
    text = f"java.lang.IllegalStateException: outer\n{library}\tat shop.Api.get(Api.java:3)\n"
    text += f"Caused by: java.lang.StackOverflowError\n{loop}\tat shop.Main.run(Main.java:5)\n"
    assert_keeps(text, "outer", "Api.java:3", "StackOverflowError", "Tree.java:8", "Main.java:5")


@pytest.mark.parametrize(
    "template",
    [
        "{noun}==1.{i}",
        "\tmodified:   src/{noun}.py",
        "a1b2c{i:02} Fix the {noun}",
        "{noun} has {i} users",
    ],
)
def test_a_list_of_names_is_not_folded(template):
    text = lines(template, 24)
    assert shown(text).rstrip() == text.rstrip()


def test_json_states_keys_once_and_never_respells_a_number():
    record = '{{"id": {i}, "price": 1.10, "big": 1E+400, "state": "paid"}}'
    odd = '{"id": 70, "price": 12345678901234567890.10, "big": 1E+400, "state": "held"}'
    text = "[" + lines(record, 100, at70=odd).strip().replace("\n", ",\n") + "]"
    result = assert_keeps(text, '70,12345678901234567890.10,"held"', "big:1E+400", ",1.10,")
    assert result.count("price") == 1


def test_json_lines_keep_failed_records_whole():
    odd = '{"job":33,"ok":false,"why":"disk"}'
    assert_keeps(lines('{{"job":{i},"ok":true}}', 200, at33=odd), odd)


def test_json_finds_a_rare_record_nested_in_a_common_one():
    files = [{"path": f"{i}.rb", "offences": [{"rule": "quotes"}] * 3} for i in range(80)]
    files[40]["offences"] = [{"rule": "shadowing"}]
    assert_keeps(json.dumps(files), "40.rb", "shadowing")


def test_unindented_xml_keeps_the_element_around_a_rare_one():
    item = '<note rule="quotes"/>\n'
    odd = f'<file name="pay.sh">\n{item * 30}<note rule="shadowing"/>\n</file>'
    text = lines('<file name="{i}.sh">\n' + item * 3 + "</file>", 90, at40=odd)
    assert_keeps(f'<?xml version="1.0"?>\n{text}', "pay.sh", "shadowing")


def test_warnings_in_a_library_stay_when_it_is_what_was_checked():
    text = lines(
        "/usr/lib/a.py:{i}:0: C0103: bad name", 90, at40="/usr/lib/a.py:40:0: W06: hides x"
    )
    assert_keeps(text, "hides x")


def test_json_maps_ids_to_records():
    nodes = {f"n{i}": {"state": "draining" if i == 61 else "ready"} for i in range(200)}
    assert_keeps(json.dumps(nodes, indent=2), '"n61","draining"')


def test_json_maps_names_to_lists_of_records():
    files = {f"{i}.py": [{"rank": "C" if i == 61 else "A"}] for i in range(200)}
    assert_keeps(json.dumps(files), '"61.py":[{"rank":"C"}]')


def test_named_records_are_all_listed_without_their_long_fields():
    packages = [{"name": noun, "readme": f"{noun} " * 200} for noun in NOUNS]
    assert_keeps(json.dumps(packages), *NOUNS, "rows omit readme")


def test_output_wrapped_in_json_is_reduced_as_lines():
    text = json.dumps({"output": lines("step {i} done", 300, at99="disk is full"), "code": 3})
    assert_keeps(text, "disk is full", '"code": 3', "[chars ")


def test_xml_on_one_line_keeps_the_failed_element_and_its_name():
    odd = '<case name="pays"><failure message="1 != 2"/></case>'
    text = "<suite>" + lines('<case name="t{i}"/>', 200, at90=odd).replace("\n", "") + "</suite>"
    assert_keeps(text, 'name="pays"', "1 != 2")


@pytest.mark.parametrize("gap", [",", "\t", " | ", "   "])
def test_a_table_keeps_its_header_and_odd_rows(gap):
    text = "ID,CITY,KG\n" + lines("{i},Oslo,1{i:03}", 200, at50="50,Lima,1050", at90="90,Oslo,-4")
    assert_keeps(text.replace(",", gap), "CITY", "Lima", "-4")


def test_failed_records_that_are_left_out_are_counted():
    states = ["failed" if i % 3 == 1 else "paid" for i in range(300)]
    for text in (
        json.dumps([{"id": i, "state": state} for i, state in enumerate(states)]),
        "id,state\n" + "".join(f"{i},{state}\n" for i, state in enumerate(states)),
    ):
        assert "[+99 similar]" in shown(text)


def test_html_becomes_its_text():
    text = "<html><style>p{}</style><script>a<b</script><h1>A &amp; B</h1>" + "<div></div>" * 20
    text += "<!-- <p>no --><p>one <b>two</b></p><pre>x\n  y</pre>"
    assert shown(text).split("\n", 1)[1] == "A & B\none two\nx\n  y"


def test_a_large_search_names_every_file_and_keeps_definitions():
    text = "".join(lines(f"src/{noun}.py:{{i}}:    pay({{i}})", 30) for noun in NOUNS[:8])
    text += "src/cemor.py:99:def pay(x):\n"
    assert_keeps(text, *NOUNS[:8], "99:def pay(x):", command="rg -n pay")


def test_a_small_search_keeps_every_match():
    result = shown(lines("src/deep/a.py:{i}:    pay({noun})", 24), "grep -rn pay .")
    assert result == "src/deep/a.py:\n" + lines("{i}:    pay({noun})", 24).rstrip()


def test_a_very_long_matching_line_is_shown_around_its_match():
    text = f"dist/app.js:1:{'a=1;' * 900}charge(order);{'b=2;' * 900}\n"
    result = assert_keeps(text, "a=1;charge(order);b=2", command="rg -n 'charge\\(' dist")
    assert result.count("[part of line 1 omitted]") == 2


def test_a_search_states_a_long_shared_folder_once():
    result = shown(lines("/home/dev/shop/{noun}.py:{i}:pay()", 48), "grep -rn pay /home/dev/shop")
    assert result == "[under /home/dev/shop/]\n" + lines("{noun}.py:{i}:pay()", 48).rstrip()


def test_a_large_listing_names_every_folder_and_keeps_errors():
    text = "".join(lines(f"src/{noun}/{{noun}}.py", 24) for noun in NOUNS)
    assert_keeps(text + "find: ‘x’: Permission denied\n", "src/hapex/", "Permission denied")


def test_a_long_listing_that_is_cut_keeps_its_folders_before_its_files():
    text = "".join(f"-rw-r--r-- 1 a b 90 Jan  2 12:00 {a}{b}.py\n" for a in NOUNS for b in NOUNS)
    text += "drwxr-xr-x 2 a b 4096 Jan  2 12:00 vendor\n"
    assert_keeps(text, "vendor/", "[+377 in lines 1-577]", command="ls -l")


def test_a_recursive_listing_of_bare_names_keeps_them_all():
    text = "".join(f"./{noun}:\n" + lines(f"{noun}_{{noun}}.py", 24) + "\n" for noun in NOUNS)
    assert shown(text, "ls -R").count(".py") == 24 * 24


def test_a_short_listing_keeps_paths_that_can_be_copied():
    text = lines("/home/dev/shop/src/{noun}.py", 24)
    assert shown(text, "find") == text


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


def test_a_budget_drops_the_least_important_first():
    text = "".join(f"{a} {b} {a}{b}\n" for a in NOUNS for b in NOUNS[:4])
    result = shown(f"{text}fatal: no space left\n{text}exit 2\n", budget=300)
    assert "fatal: no space left" in result
    assert result.endswith("exit 2")


@pytest.mark.parametrize("joint", ["\n", ","])
def test_a_very_large_output_keeps_its_rare_row_and_its_end(joint):
    text = lines('{{"n":{i},"s":"up"}}', 60_000, at31000='{"n":0,"s":"zombie"}')
    assert_keeps(text.replace("\n", joint), "zombie", "59999", share=0.01)


@pytest.mark.parametrize(
    "saved", [lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r\n")], ids=["bom", "crlf"]
)
@pytest.mark.parametrize("head", ["", "id,state\n"])
def test_a_byte_order_mark_or_crlf_changes_nothing(saved, head):
    text = head + lines("{i},sent", 90, at40="40,lost")
    assert shown(saved(text)) == shown(text)


def test_another_packages_reducer_goes_first_and_may_decline():
    mine = Named("mine", lambda output, budget: "short" if output.tool == "mine" else None)
    text = lines("tick {i}", 50)
    assert reduce(Output(text, "mine"), None, (mine, *BUILT_IN)).reducer == "mine"
    assert reduce(Output(text, "bash"), None, (mine, *BUILT_IN)).reducer == "run"
