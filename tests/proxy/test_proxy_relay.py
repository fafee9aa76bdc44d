"""What passes through the proxy stays as it is, and what must not pass does not."""

import gzip
import json
import shutil
import socket
import ssl
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead

import brotli
import pytest
import zstandard
from clients import wire
from hypothesis import given
from hypothesis import strategies as st
from multidict import CIMultiDict
from proxy.bench import KEY, PATHS, Proxy, Upstream, body, refuse, sessions
from support import require

from token_optimizer.providers.format import named
from token_optimizer.proxy.codings import MAX_BODY_BYTES
from token_optimizer.proxy.replies import Reply
from token_optimizer.proxy.upstream import base_url, target

PACK = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}
UNPACK = {"gzip": gzip.decompress, "deflate": zlib.decompress, "zstd": zstandard.decompress}


def test_each_api_is_reduced_and_billed_streamed_or_not(proxy, upstream):
    unknown = {"later": {"big": 2**70, "ratio": 0.1, "text": "é\u2028😀", "none": None}}
    for number, (api, stream) in enumerate((a, s) for a in PATHS for s in (False, True)):
        asked = body(api, seed=str(number), stream=stream, **unknown)
        assert proxy.ask(asked, api, session=str(number)).status == 200
        seen = upstream.seen[-1]
        assert seen.is_reduced and seen.path == f"/base{PATHS[api]}"
        assert all(seen.body[key] == asked[key] for key in ("later", "tools", "model", "stream"))
    assert "6 calls billed $" in proxy.stop()
    for _, figures in sessions():
        assert figures["outputTokens"] == 20 and figures["proxy"]["billedMoney"] > 0
        assert figures["netMoney"] > 0


def test_what_we_do_not_own_passes_byte_for_byte(proxy, upstream):
    headers = [("set-cookie", "a=1"), ("set-cookie", "b=2"), ("retry-after", "7")]
    headers.append(("location", f"{upstream.url}/elsewhere"))
    for method, path, status in [
        ("PUT", "/v1/files/a%2Fb%20c?x=1&x=%41+b", 302),
        ("POST", "/v1/messages/count_tokens?beta=true", 429),
        ("POST", "/v1/messages", 529),
        ("DELETE", "//other.example/x", 404),
    ]:
        upstream.script.append(lambda h, status=status: h.whole(status, b"\xff{", *headers))
        sent = {**KEY, "x-new": "kept", "connection": "x-hop", "x-hop": "dropped"}
        response = proxy.open(method, path, b"\x00not json", sent)
        assert (response.status, response.read()) == (status, b"\xff{")
        got = sorted((name.lower(), value) for name, value in response.getheaders())
        assert got == sorted(
            [*headers, ("content-type", "application/json"), ("content-length", "2")]
        )
        seen = upstream.seen[-1]
        assert (seen.method, seen.path, seen.data) == (method, f"/base{path}", b"\x00not json")
        names = {"host", "accept-encoding", "content-length", "x-api-key", "x-new"}
        assert set(map(str.lower, seen.headers)) == names
    assert len(upstream.seen) == 4 and sessions() == []


def test_only_a_request_that_offers_the_tool_is_changed(proxy, upstream):
    withdrawn = body("responses", tool=None)
    namespace = {"name": "mcp__spill", "tools": [{"name": "retrieve_spill"}]}
    declared = {"type": "additional_tools", "role": "developer", "tools": [namespace]}
    gone = "The following namespaces are no longer available. Do not call them:\n- mcp__spill"
    withdrawn["input"] += [declared, {"role": "developer", "content": gone}]
    held = body("responses", seed="b", previous_response_id="resp_1")
    for api, asked in [
        ("anthropic", body(tool=None)),
        ("responses", withdrawn),
        ("responses", held),
    ]:
        proxy.ask(asked, api)
        assert upstream.seen[-1].data == json.dumps(asked, indent=1).encode()
    withdrawn["input"].append(declared)
    proxy.ask(withdrawn, "responses", session="other")
    assert upstream.seen[-1].is_reduced and upstream.seen[-1].body["tools"] == withdrawn["tools"]


def test_a_stream_is_passed_on_as_it_comes_and_an_abort_closes_the_upstream(proxy, upstream):
    closed = threading.Event()

    def ping_and_wait(handler):
        handler.begin()
        handler.chunk(b": ping\n\n")
        if handler.connection.recv(1) == b"":
            closed.set()

    upstream.script.append(ping_and_wait)
    response = proxy.open("POST", "/v1/messages", json.dumps(body(stream=True)))
    assert response.read1() == b": ping\n\n" and not closed.is_set()
    response.close()
    proxy.connection.close()
    assert closed.wait(10)


def test_a_cut_stream_reaches_the_client_as_cut(proxy, upstream):
    def drop(handler):
        handler.begin()
        handler.chunk(b"data: {}\n\n")
        handler.close_connection = True

    upstream.script.append(drop)
    with pytest.raises(IncompleteRead) as cut:
        proxy.ask(body(stream=True))
    assert cut.value.partial == b"data: {}\n\n"


def test_compressed_bodies_in_both_directions(proxy, upstream):
    usage = json.dumps({"usage": {"input_tokens": 900, "output_tokens": 7}}).encode()
    for coding, pack in (PACK | {"br": brotli.compress}).items():
        encoded = ("content-encoding", coding)
        upstream.script.append(lambda h, pack=pack, e=encoded: h.whole(200, pack(usage), e))
        sent = pack(json.dumps(body(seed=coding)).encode())
        response = proxy.ask(sent, headers=dict([encoded]), session=coding)
        assert response.data == pack(usage) or UNPACK[coding](response.data) == usage
        seen = upstream.seen[-1]
        assert seen.headers["content-encoding"] == coding
        assert seen.data == sent if coding == "br" else b"SPILL_ID" in UNPACK[coding](seen.data)
    assert "4 calls billed" in (said := proxy.stop()) and "leaving out 1 " in said


def test_a_body_past_the_limit_is_refused_unsent(proxy, upstream):
    promised = {"content-length": str(MAX_BODY_BYTES + 1)}
    assert proxy.open("POST", "/v1/messages", None, promised).status == 413
    chunks = (bytes(2**20) for _ in range(MAX_BODY_BYTES // 2**20 + 1))
    assert proxy.open("POST", "/v1/files", chunks).status == 413
    for coding, pack in PACK.items():
        response = proxy.ask(pack(bytes(MAX_BODY_BYTES + 1)), headers={"content-encoding": coding})
        assert response.status == 413 and b"64 MiB" in response.data
    assert upstream.seen == []


def test_web_pages_and_other_targets_are_refused(proxy, upstream):
    for headers in [
        {"host": "rebound.example"},
        {"host": f"127.0.0.1.rebound.example:{proxy.port}"},
        {"origin": "https://page.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ]:
        assert proxy.open("POST", "/v1/messages", b"{}", headers).status == 403
    for path in (f"{upstream.url}/x", "/../x", "/v1/%2e%2e/%2E%2E/x"):
        assert proxy.open("GET", path, None, {"host": "localhost"}).status == 400
    upgrade = {"upgrade": "websocket", "connection": "upgrade"}
    assert proxy.open("GET", "/v1/responses", None, upgrade).status == 426
    assert json.load(proxy.open("GET", "/health"))["status"] == "ok"
    assert upstream.seen == []


def test_a_malformed_request_leaks_no_credential(proxy):
    with socket.create_connection(("127.0.0.1", proxy.port)) as raw:
        raw.sendall(b"POST /v1/messages HTTP/1.1\r\nx-api-key : sk-secret\x01\r\n\r\n")
        assert b" 400 " in raw.recv(100)
    assert "sk-secret" not in proxy.stop()


def test_an_upstream_that_is_gone_gives_502():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        proxy = Proxy("--upstream", f"http://me:hidden@127.0.0.1:{unused.getsockname()[1]}")
        response = proxy.ask(body())
    assert response.status == 502 and b"no answer from 127.0.0.1" in response.data
    assert "hidden" not in proxy.stop() + response.data.decode()


def test_the_outbound_proxy_of_the_environment_is_used(upstream):
    proxy = Proxy("--upstream", "http://gateway.invalid", http_proxy=upstream.url, no_proxy="")
    assert proxy.ask(body()).status == 200
    proxy.stop()
    assert upstream.seen[0].path == "http://gateway.invalid/v1/messages"


def test_if_our_stores_fail_the_clients_request_goes_out(start, upstream, home):
    home.write_text("not a folder")
    proxy = start()
    assert proxy.ask(body()).status == 200
    assert upstream.seen[0].body["messages"] == body()["messages"]
    broken = body() | {"messages": [{"role": "user"}, 7]}
    assert proxy.ask(broken).status == 200 and upstream.seen[1].body == broken


def test_a_refused_change_is_undone_once_and_for_the_session(start, upstream):
    proxy = start()
    upstream.script.append(refuse("unknown field"))
    assert proxy.ask(body()).status == 200
    assert "the provider refused 1 changed request" in proxy.stop()
    proxy = start()
    proxy.ask(body(steps=2))
    proxy.ask(body(steps=2, seed="b"), session="other")
    assert [each.is_reduced for each in upstream.seen] == [True, False, False, True]
    assert [upstream.seen[1].body, upstream.seen[2].body] == [body(), body(steps=2)]
    figures = sessions()[0][1]
    assert figures["proxy"]["resentRequests"] == 1 and not figures["netMoney"]


def test_the_clients_own_mistake_and_an_overflow_stop_nothing(proxy, upstream):
    upstream.script += [refuse("bad image"), refuse("bad image")]
    upstream.script.append(refuse("prompt is too long: 9 tokens > 8 maximum"))
    assert b"bad image" in (first := proxy.ask(body())).data and first.status == 400
    assert b"prompt is too long" in proxy.ask(body(steps=2)).data
    proxy.ask(body(steps=3))
    assert [each.is_reduced for each in upstream.seen] == [True, False, True, True]


def test_many_conversations_at_once_stay_apart(proxy, upstream):
    def converse(seed):
        client = Proxy.__new__(Proxy)
        client.port = proxy.port
        asked = (body(steps=n, seed=seed, stream=True) for n in (1, 2, 3))
        return [client.ask(each, session=seed).status for each in asked]

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(converse, map(str, range(20)))) == [[200] * 3] * 20
    proxy.stop()
    figures = [(each["requests"], each["outputTokens"]) for _, each in sessions()]
    assert figures == [(3, 60)] * 20


@pytest.mark.parametrize(
    ("path", "headers", "expected"),
    [
        ("/v1/messages", {}, "https://api.anthropic.com/v1/messages?q"),
        ("/v1/models", {"X-Api-Key": "k"}, "https://api.anthropic.com/v1/models?q"),
        ("/v1/x", {"Authorization": "Bearer sk-ant-k"}, "https://api.anthropic.com/v1/x?q"),
        ("/v1/responses", {}, "https://api.openai.com/v1/responses?q"),
        ("/v1/chat/completions", {}, "https://api.openai.com/v1/chat/completions?q"),
        (
            "/v1/models",
            {"ChatGPT-Account-Id": "a"},
            "https://chatgpt.com/backend-api/codex/models?q",
        ),
    ],
)
def test_each_api_goes_to_its_maker(path, headers, expected):
    assert str(target(None, path, "q", CIMultiDict(headers))) == expected


@given(st.text("/@:\\.%#ab[]", max_size=12))
def test_no_path_changes_the_upstream(path):
    url = target(base_url("https://gateway.example:8/v?key=1"), f"/{path}", "q", {})
    assert (url.host, url.port, url.raw_query_string) == ("gateway.example", 8, "key=1&q")
    assert url.raw_path == f"/v/{path}"


@given(st.sampled_from(list(PATHS)), st.sampled_from(["\n", "\r\n"]), st.data())
def test_a_reply_reads_the_same_however_it_is_split(api, newline, data):
    asked, id = body(api, tool="spill_retrieve_spill"), "0123456789ab"
    step = {"do": [{"shell": "echo fedcba987654"}, {"retrieve": {"spillId": f"sha256:{id}"}}]}
    dialect = wire.DIALECTS[PATHS[api].removeprefix("/v1")]
    whole, events = dialect(asked, wire.Reply(asked, "", step, 1))
    texts = (each if each == "[DONE]" else json.dumps(each) for each in events)
    stream = "".join(f"data: {text}{newline * 2}" for text in texts).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=30)))
    reply, plain = Reply(named(api), {}), Reply(named(api), {"content-type": "application/json"})
    pieces = (stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))
    assert [each for piece in pieces for each in reply.feed(piece, False)] == [id]
    assert plain.feed(json.dumps(whole).encode(), True) == [id]
    assert reply.has_ended and reply.usage == plain.usage == whole["usage"]


def test_a_tls_upstream_is_verified_against_the_users_certificates(tmp_path):
    require(shutil.which("openssl"), "openssl is not installed")
    both = tmp_path / "key-and-certificate.pem"
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=own -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *make.split(), "-keyout", both, "-out", both], check=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(both)
    with Upstream(context) as upstream:
        for environment, status in (({}, 502), ({"NODE_EXTRA_CA_CERTS": str(both)}, 200)):
            proxy = Proxy("--upstream", upstream.url, **environment)
            assert proxy.ask(body()).status == status
            proxy.stop()
    assert [each.is_reduced for each in upstream.seen] == [True]
