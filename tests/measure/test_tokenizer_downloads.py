import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from token_optimizer.measure import tokens, vocabularies
from token_optimizer.measure.tokens import counter_for
from token_optimizer.measure.vocabularies import TokenizerError

URL = "/acme/words/resolve/main/tokenizer.json"
PINNED_URL = "/acme/pinned/resolve/abc123/tokenizer.json"


def finish_downloads():
    for thread in threading.enumerate():
        if thread.name.startswith("fetch "):
            thread.join()


@pytest.fixture
def pinned(monkeypatch, words):
    pin = vocabularies.Pin("acme/pinned", "abc123", hashlib.sha256(words).hexdigest(), ("m",))
    monkeypatch.setattr(vocabularies, "PINS", (pin,))


def test_first_need_starts_one_download_and_does_not_wait(hub, words, tmp_path):
    hub.files = {URL: "/blob", "/blob": words}
    hub.gate.clear()
    with ThreadPoolExecutor(8) as pool:
        early = list(
            pool.map(lambda n: counter_for(None, f"m{n}", "acme/words", tmp_path), range(8))
        )
    assert not any(counter.exact for counter in early)
    assert "tokenizers download acme/words" in early[0].reason
    hub.gate.set()
    finish_downloads()
    assert counter_for(None, "m0", "acme/words", tmp_path).count("a b c") == 3
    assert hub.asked == [URL, "/blob"]


def test_a_failure_is_remembered_and_a_later_download_is_noticed(hub, words, tmp_path):
    for _ in range(3):
        counter = counter_for(None, None, "acme/words", tmp_path)
        finish_downloads()
    assert "404" in counter.reason
    assert hub.asked == [URL]
    hub.files[URL] = words
    tokens.fetch(vocabularies.named("acme/words", tmp_path))
    assert counter_for(None, None, "acme/words", tmp_path).exact


@pytest.mark.parametrize("switch", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_the_offline_switch_stops_every_request(hub, tmp_path, monkeypatch, switch):
    monkeypatch.setenv(switch, "true")
    assert "HF_HUB_OFFLINE" in counter_for(None, None, "acme/words", tmp_path).reason
    with pytest.raises(TokenizerError, match="offline"):
        tokens.fetch(vocabularies.named("acme/words", tmp_path))
    finish_downloads()
    assert hub.asked == []


def test_a_copy_in_the_hubs_cache_needs_no_request(hub, words, tmp_path, pinned):
    snapshot = tmp_path / "hf" / "models--acme--pinned" / "snapshots" / "abc123"
    snapshot.mkdir(parents=True)
    (snapshot / "tokenizer.json").write_bytes(words)
    assert tokens.fetch_pinned(tmp_path) == []
    assert hub.asked == []


def test_a_file_that_differs_from_its_pin_is_never_stored(hub, words, tmp_path, pinned):
    hub.files[PINNED_URL] = words + b" "
    (failure,) = tokens.fetch_pinned(tmp_path)
    assert "SHA-256" in failure
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_file_is_refused_and_fetched_again(hub, words, tmp_path, pinned):
    hub.files[PINNED_URL] = words
    assert tokens.fetch_pinned(tmp_path) == []
    vocabularies.named("acme/pinned", tmp_path).path.write_bytes(words + b" ")
    assert "SHA-256" in counter_for(None, "m", None, tmp_path).reason
    assert tokens.fetch_pinned(tmp_path) == []
    assert counter_for(None, "m", None, tmp_path).revision == "abc123"


def test_a_login_page_is_not_stored(hub, tmp_path):
    hub.files[URL] = b"<html>Sign in to this network</html>"
    with pytest.raises(TokenizerError, match=r"not a tokenizer\.json"):
        tokens.fetch(vocabularies.named("acme/words", tmp_path))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name == "nt", reason="Windows has no mode bits")
def test_a_home_made_by_a_download_is_owner_only(hub, words, tmp_path):
    hub.files[URL] = words
    home = tmp_path / "home"
    tokens.fetch(vocabularies.named("acme/words", home))
    assert {path.stat().st_mode & 0o077 for path in [home, *home.rglob("*")]} == {0}


def test_a_stalled_download_lets_the_program_exit_quietly(hub, python, tmp_path):
    hub.gate.clear()
    waiting = (
        "import time\n"
        "from token_optimizer.measure.tokens import counter_for\n"
        "counter_for(None, None, 'acme/words', home)\n"
        "while not (home / 'asked').exists(): time.sleep(0.01)"
    )

    class Signal(list):
        def append(self, path):
            (tmp_path / "asked").touch()

    hub.asked = Signal()
    assert python(waiting).stderr == ""


def test_a_real_repository(python):
    finished = python(
        "from token_optimizer.measure import tokens, vocabularies as v\n"
        "v._TIMEOUT_SECONDS = 5\n"
        "wanted = v.named('HuggingFaceTB/SmolLM2-135M-Instruct', home)\n"
        "try: v._from_hub(wanted)\n"
        "except Exception as error: print('unreachable:', error)\n"
        "else: print(tokens.fetch(wanted).count('The quick brown fox jumps over the lazy dog.'))",
        HF_HUB_OFFLINE="0",
    )
    if finished.stdout.startswith("unreachable"):
        pytest.skip(f"the Hub is {finished.stdout.strip()}")
    assert finished.stdout == "10\n"
