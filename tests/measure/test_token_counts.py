import gzip
import hashlib
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from token_optimizer.measure import tokens, vocabularies
from token_optimizer.measure.tokens import ESTIMATE, counter_for

DATA = Path(__file__).parents[2].parent / "shared" / "data"
PRO = vocabularies.PINS[0]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A home that already holds the V4-Pro tokenizer."""
    packed = DATA / "deepseek-v4-tokenizer.json.gz"
    if not packed.exists():
        pytest.skip("DeepSeek's tokenizer is not in ../shared/data")
    home = tmp_path_factory.mktemp("home")
    path = vocabularies.named(PRO.repository, home).path
    path.parent.mkdir()
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    return home


@pytest.fixture
def deepseek(home):
    return counter_for(None, "deepseek-v4-pro", None, home)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", 0),
        ("The quick brown fox jumps over the lazy dog.", 10),
        ("上下文压缩选择器在长任务中回收工具结果 token。", 13),
        ("def solve(width: int, height: int) -> int:\n    return width * height // 2\n", 22),
        ("$ pnpm run test\n> vitest run\n\n Test Files  12 passed (12)\n", 19),
        ("compression 🧠✅ done", 7),
        ("<｜begin▁of▁sentence｜><｜User｜>hello<｜Assistant｜><think>\n", 6),
        ("before<｜deepseek_image｜>after", 9),
    ],
)
def test_published_counts(deepseek, text, expected):
    assert deepseek.count(text) == expected


@pytest.mark.parametrize("provider", [None, "deepseek", "deepseek-official"])
def test_deepseeks_routes_share_one_exact_counter(home, deepseek, provider):
    assert counter_for(provider, "deepseek-v4-pro", None, home) is deepseek
    assert (deepseek.exact, deepseek.reason) == (True, "")
    assert (deepseek.id, deepseek.revision) == (PRO.repository, PRO.revision)


@pytest.mark.parametrize(
    ("provider", "model"),
    [("openrouter", "deepseek-v4-pro"), ("deepseek", "deepseek-v4-pro-x"), (None, None)],
)
def test_other_routes_get_the_labelled_estimate(tmp_path, provider, model):
    counter = counter_for(provider, model, None, tmp_path)
    assert counter is ESTIMATE
    assert not counter.exact
    assert "`tokenizer` setting" in counter.reason


@pytest.mark.parametrize(
    "model", ["deepseek-flash", "deepseek-v4-flash", "deepseek-v4-flash-vision-exp"]
)
def test_flash_models_name_the_command_for_their_tokenizer(tmp_path, model):
    reason = counter_for("deepseek", model, None, tmp_path).reason
    assert "`token-optimizer tokenizers download deepseek-ai/DeepSeek-V4.1-Flash`" in reason


def test_counting_in_pieces_changes_no_count(deepseek, monkeypatch):
    texts = [path.read_text("utf-8", "replace") for path in (DATA / "results").glob("*.txt")]
    whole = [deepseek.count(text) for text in texts]
    monkeypatch.setattr(tokens, "_PIECE_CHARS", 8192)
    assert sum(len(text) > 8192 for text in texts) > 10
    assert [deepseek.count(text) for text in texts] == whole


def test_a_text_without_seams_is_still_cut():
    text = "a" * (2 * tokens._PIECE_CHARS + 1)
    assert [len(piece) for piece in tokens._pieces(text)] == [tokens._PIECE_CHARS] * 2 + [1]


@pytest.mark.parametrize("setting", ["tokenizer.json", "."])
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_the_users_file_is_exact_for_any_model(tmp_path, words, setting, mark):
    (tmp_path / "tokenizer.json").write_bytes(mark + words)
    counter = counter_for("deepseek", "deepseek-v4-pro", str(tmp_path / setting), tmp_path)
    assert counter.exact
    assert [counter.count(text) for text in ("", "a", "a " * 9, "a \ud800 b")] == [0, 1, 9, 3]


@pytest.mark.parametrize("content", [b"", b"{}", b"\xff\xfe", b"[" * 10_000, None])
def test_a_bad_file_gives_the_estimate_until_it_is_repaired(tmp_path, words, content):
    path = tmp_path / "bad.json"
    if content is not None:
        path.write_bytes(content)
    counter = counter_for(None, None, str(path), tmp_path)
    assert not counter.exact
    assert str(path) in counter.reason
    assert counter_for(None, None, str(path), tmp_path) is counter
    path.write_bytes(words)
    assert counter_for(None, None, str(path), tmp_path).exact


def test_a_tokenizer_that_would_fail_on_rare_text_is_refused(tmp_path, words):
    path = tmp_path / "tokenizer.json"
    path.write_bytes(words.replace(b'"unk_token": "?"', b'"unk_token": "absent"'))
    assert not counter_for(None, None, str(path), tmp_path).exact


@pytest.mark.parametrize(
    "setting", ["a\0b", "~nobody-at-all/t.json", "x" * 5000, "\ud800", "../.."]
)
def test_an_absurd_setting_does_not_raise(tmp_path, setting):
    assert not counter_for(None, None, setting, tmp_path).exact


def test_the_estimate_needs_no_heavy_import(python):
    python(
        "import sys\n"
        "from token_optimizer.measure import images, prices, tokens\n"
        "tokens.counter_for(None, 'deepseek-flash', None, home).count('text')\n"
        "prices.prices_for(None, 'gpt-5', dict(input=1, cacheRead=1, cacheWrite=1, output=1))\n"
        "assert not {'tokenizers', 'huggingface_hub', 'genai_prices'} & set(sys.modules)"
    )


@pytest.mark.parametrize(
    "text",
    [
        "The build failed because the linker could not find the library that the tests need.",
        Path(random.__file__).read_text("utf-8"),
        "\n".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(50)),
        "".join(f'{{"id":{n},"name":"worker-{n}","healthy":true}},' for n in range(200)),
        "リンカーがテストに必要なライブラリを見つけられなかったため、ビルドに失敗しました。",
        "Сборка не удалась, потому что компоновщик не нашёл библиотеку, нужную для тестов.",
    ],
    ids=["english", "code", "hashes", "json", "japanese", "russian"],
)
def test_the_estimate_is_near_the_exact_count(deepseek, text):
    assert ESTIMATE.count(text) == pytest.approx(deepseek.count(text), rel=0.35)


def test_the_estimate_errs_high_on_chinese_prose_which_deepseek_packs_tightly(deepseek):
    text = "构建失败，因为链接器找不到测试所需的库。请检查配置文件中的路径，然后重新运行命令。"
    assert 1 <= ESTIMATE.count(text) / deepseek.count(text) <= 1.6


def test_sampling_a_long_text_sees_all_of_it():
    english, chinese = "plain words here\n" * 10_000, "没有空格的中文句子。" * 20_000
    parts = ESTIMATE.count(english) + ESTIMATE.count(chinese)
    assert ESTIMATE.count(english + chinese) == pytest.approx(parts, rel=0.01)


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(exclude_categories=())))
def test_any_text_has_an_estimate(text):
    assert bool(text) <= ESTIMATE.count(text) <= 3 * len(text)
