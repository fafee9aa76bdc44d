import copy
import gzip
import json

import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from logs.samples import CHAT, CLAUDE_CODE, DSH, FORMATS

from token_optimizer.replay import logs
from token_optimizer.replay.logs import NotALog, UnreadableLog, find_logs, read_log, records

LINES = [json.dumps(record, ensure_ascii=False).encode() + b"\n" for record in DSH]
PLAIN = b"".join(LINES)
PACKINGS = {
    "plain": PLAIN,
    "gzip": gzip.compress(PLAIN, mtime=0),
    "gzip members": b"".join(gzip.compress(line, mtime=0) for line in LINES),
    "zstd frames": b"".join(map(zstandard.compress, LINES)),
    "gzipped zstd": gzip.compress(zstandard.compress(PLAIN), mtime=0),
    "BOM, CRLF, blank lines": b"\xef\xbb\xbf\r\n" + PLAIN.replace(b"\n", b"\r\n \r\n"),
    "no last newline": PLAIN.rstrip(),
    "indented": "".join(json.dumps(record, indent=2) for record in DSH).encode(),
}
FUZZ = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "1", "4", "c1", "user", "tool", "assistant", "text", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "role", "text", "id"]), inner)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("name", PACKINGS)
def test_packing_changes_nothing(read, name):
    assert read(PACKINGS[name]) == read(DSH)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
def test_a_log_cut_at_any_byte_of_its_last_record_is_read(read, pack):
    last = pack(json.dumps({"type": "note", "data": "文件"}, ensure_ascii=False).encode())
    for length in range(2, len(last)):
        assert read(pack(PLAIN) + last[:length])[0].messages == CHAT


def test_an_unfinished_line_is_noted(read):
    assert read(PLAIN + b'{"type": "us')[0].notes == ("left out an unfinished last line",)


def test_a_log_without_a_reply_yet_has_no_recordings(read):
    assert read(DSH[:3]) == read(CLAUDE_CODE[:2]) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a log"),
        (b"Dear diary", "not valid JSON"),
        (b'[{"role": "user", ', "not valid JSON"),
        (b"".join([*LINES[:2], b'{"type": "us\n', *LINES[2:]]), "not valid JSON.* line 3"),
        (PLAIN.decode().encode("utf-16"), "not UTF-8"),
        (b"\x1f\x8b" + bytes(30), "compressed data is damaged"),
        (zstandard.compress(PLAIN) + b"\xff" * 30, "compressed data is damaged"),
        (b"[" * 100_000, "nested deeper than the limit"),
        (b"[" * 201 + b"]" * 201, "nested deeper than the limit"),
        (b"1" * 5000, "number too long"),
        ([[CHAT[0], {"role": "robot"}]], "line 1, message 2: unknown role 'robot'"),
        ([CHAT[0], {"role": "tool"}], "line 2: the field 'tool_call_id' is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_error_with_its_name_and_cause(read, content, cause):
    with pytest.raises(UnreadableLog, match=rf"log\.jsonl: .*{cause}"):
        read(content)


def test_other_json_can_be_told_from_a_damaged_log(read):
    with pytest.raises(NotALog):
        read([{"name": "package", "messages": ["hello"]}])


def test_a_missing_file(tmp_path):
    with pytest.raises(UnreadableLog, match=r"absent\.json: No such file"):
        read_log(tmp_path / "absent.json")


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
def test_the_size_limit_applies_after_decompression(read, monkeypatch, pack):
    monkeypatch.setattr(records, "MAX_BYTES", 2**20)
    with pytest.raises(UnreadableLog, match="limit of 1 MiB"):
        read(pack(PLAIN + b" " * 2**20))


@pytest.mark.parametrize(("module", "limit"), [(records, "MAX_VALUES"), (logs, "MAX_MESSAGES")])
def test_the_limits_on_counts(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(UnreadableLog, match="limit of 3 "):
        read(DSH)


def test_a_folder_is_walked_in_order(tmp_path):
    wanted = ["a/b/session.v4.jsonl.zstd", "a/c.JSON", "d.json.gz", "e.json/f.ndjson"]
    for name in [*wanted, "README.md", "a/notes.txt.gz"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert find_logs(tmp_path) == [tmp_path / name for name in wanted]
    assert find_logs(tmp_path / "README.md") == [tmp_path / "README.md"]


def check(read, content):
    """Either a clear error, or recordings that a provider would accept."""
    try:
        recordings = read(content)
    except UnreadableLog as error:
        assert "log.jsonl: " in str(error)
        return
    for recording in recordings:
        waiting = set()
        for message in recording.messages:
            if message["role"] == "tool":
                waiting.remove(message["tool_call_id"])
            else:
                assert not waiting
                waiting = {call["id"] for call in message.get("tool_calls", [])}
            assert isinstance(message["content"], str | list) or message["tool_calls"]
        assert not waiting
        assert {recording.messages[index]["role"] for index in recording.replies} == {"assistant"}
        assert isinstance(recording.model, str | None)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@FUZZ
@given(st.sampled_from(sorted(FORMATS)), st.data())
def test_fuzzed_records(read, name, data):
    content = copy.deepcopy(FORMATS[name])
    for _ in range(data.draw(st.integers(1, 3))):
        if choices := list(places(content)):
            parent, key = choices[data.draw(st.integers(0, len(choices) - 1))]
            if data.draw(st.booleans()):
                parent[key] = data.draw(VALUES)
            else:
                del parent[key]
    check(read, content)


@FUZZ
@given(st.sampled_from(["claude code", "codex", "dsh", "chat, a message a line"]), st.data())
def test_records_in_any_order(read, name, data):
    check(read, data.draw(st.lists(st.sampled_from(FORMATS[name]), min_size=4, max_size=15)))


@FUZZ
@given(st.sampled_from(sorted(PACKINGS)), st.integers(0, 1000), st.integers(0, 9), st.binary())
def test_fuzzed_bytes(read, name, start, length, noise):
    packed = PACKINGS[name]
    start %= len(packed)
    check(read, packed[:start] + noise + packed[start + length :])
