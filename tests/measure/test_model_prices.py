from dataclasses import replace

import pytest

from token_optimizer.measure.prices import Prices, Usage, context_window, prices_for

SONNET = Prices(3, 0.3, 3.75, 15, 6, known=True)


@pytest.mark.parametrize("provider", [None, "deepseek", "deepseek-official"])
@pytest.mark.parametrize(
    ("model", "hit", "miss", "output"),
    [
        ("deepseek-v4-pro", 0.022, 0.66, 1.98),
        ("deepseek-flash", 0.003, 0.15, 0.6),
        ("deepseek-v4-flash", 0.003, 0.15, 0.6),
        ("deepseek-v4-flash-vision-exp", 0.003, 0.15, 0.6),
    ],
)
def test_deepseek_has_its_off_peak_prices(provider, model, hit, miss, output):
    assert prices_for(provider, model, None) == Prices(miss, hit, miss, output, miss, True)
    assert context_window(provider, model) == 1_000_000


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("anthropic", "claude-sonnet-4-5"),
        (None, "Claude-Sonnet-4-5-20250929"),
        (None, "anthropic:claude-sonnet-4-5"),
        ("litellm", "anthropic/claude-sonnet-4-5"),
    ],
)
def test_frameworks_spellings_find_one_listing(provider, model):
    assert replace(prices_for(provider, model, None), tiers=()) == SONNET


def test_an_unlisted_seller_gets_the_makers_ratios_but_no_sums_of_money():
    prices = prices_for("my-gateway", "claude-sonnet-4-5", None)
    assert (prices.cache_read, prices.known) == (0.3, False)


@pytest.mark.parametrize("model", [None, "", "unheard-of", "a/b:c", "\ud800"])
def test_an_unknown_model_gets_cautious_ratios(model):
    assert prices_for(None, model, None) == Prices(1, 0.02, 1.25, 6, 2.5, False)
    assert context_window(None, model) is None


@pytest.mark.parametrize(
    ("model", "override", "expected"),
    [
        ("x", {"input": 4, "cacheRead": 1, "cacheWrite": 5, "output": 9}, (4, 1, 5, 9, True)),
        ("x", {"input": 4, "cacheRead": 1, "output": 9}, (4, 1, 4, 9, True)),
        ("x", {"input": 4}, (4, 0.08, 5, 24, False)),
        ("x", {"output": 12}, (2, 0.04, 2.5, 12, False)),
        ("claude-sonnet-4-5", {"cacheWrite": 6}, (3, 0.3, 6, 15, True)),
        ("deepseek-flash", {"input": 0.3}, (0.3, 0.003, 0.3, 0.6, True)),
    ],
)
def test_the_users_prices_come_first(model, override, expected):
    p = prices_for(None, model, override)
    assert (p.input, p.cache_read, p.cache_write, p.output, p.known) == expected


def test_a_long_prompt_is_billed_at_its_tier_and_an_hour_at_its_price():
    prices = prices_for("anthropic", "claude-sonnet-4-5")
    assert prices.cost(Usage(190_000, output=1000)) == pytest.approx(0.19 * 3 + 0.015)
    assert prices.cost(Usage(300_000, output=1000)) == pytest.approx(0.3 * 6 + 0.0225)
    assert SONNET.cost(Usage(cache_write=1000, long_cache_write=1000)) == pytest.approx(0.00975)
