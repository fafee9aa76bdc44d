"""The profiles' numbers, the keys that change them, and custom documents."""

import pytest
from selector.building import changed, cleared, document, shown, step, work
from support import user

from token_optimizer import ConfigError
from token_optimizer.settings.custom import DEFAULT
from token_optimizer.settings.profiles import resolve

UNUSED = 2**53 - 1
TABLE = {
    "off": (None, None, None, "disabled", UNUSED, UNUSED),
    "native": ((4096, 2048), None, None, "disabled", UNUSED, UNUSED),
    "balanced": (None, (8192, 3072), (32768, 12288), "routine", 500_000, 96_000),
    "cache-strict": (None, (8192, 3072), (32768, 12288), "capacity-pressure", 600_000, 128_000),
    "savings": (None, (4096, 1536), (16384, 4096), "routine", 400_000, 128_000),
    "adaptive": (None, (8192, 3072), (32768, 12288), "adaptive", 500_000, 96_000),
    "custom": (None, (8192, 3072), (32768, 12288), "routine", 500_000, 96_000),
}


def policy_of(session):
    agent = session.agent
    limits = session._conversation.context.hook.agent_limits(agent=agent)
    return resolve(agent.settings, agent.context_window, limits and limits.threshold)


@pytest.mark.parametrize("window", [1_000_000, None])
@pytest.mark.parametrize("profile", TABLE)
def test_the_table_of_profiles(start, profile, window):
    p = policy_of(start(profile, window=window))
    row = (p.native, p.fresh, p.aggregate, p.history_mode, p.history_trigger, p.min_reclaim)
    assert row == TABLE[profile]
    assert (p.keep_calls, p.keep_tokens, p.tail_trim_trigger) == (10, 64_000, None)
    is_linked = window and profile not in ("off", "native", "custom")
    assert p.deadline == (700_000 if is_linked else None)
    assert p.capacity == (700_000 if window else None)


def test_history_follows_the_threshold_and_the_other_stages_do_not(start, audit):
    session = start("balanced", window=200_000, autoCompact={"thresholdPercent": 57})
    policy = policy_of(session)
    assert audit("policy-resolved")[0]["coordination"] == {
        "thresholdPercent": 57,
        "autoCompactTokens": 113_999,
        "microDeadlineTokens": 99_749,
        "paramSource": "auto-compact-linked",
    }
    assert (policy.history_trigger, policy.min_reclaim, policy.keep_tokens) == (71249, 13679, 9119)
    assert (policy.fresh, policy.keep_calls) == ((8192, 3072), 10)


def test_reserved_output_lowers_the_threshold_that_history_follows(start):
    session = start("savings", window=100_000, session={"max_output_tokens": 40_000})
    assert policy_of(session).history_trigger == 30_000


def test_without_an_engine_the_percent_still_links(start):
    session = start("savings", {"id": "compaction", "disabled": True}, window=100_000)
    assert policy_of(session).history_trigger == 40_000


def test_a_window_too_small_to_link_gets_the_table(start):
    policy = policy_of(start("balanced", window=10))
    assert (policy.history_trigger, policy.deadline) == (500_000, None)


def test_keys_override_linked_numbers_but_not_custom_ones(start):
    keys = {"historyTriggerTokens": 7, "freshTriggerTokens": 900, "freshTargetTokens": 300}
    policy = policy_of(start("balanced", **keys))
    assert (policy.history_trigger, policy.fresh, policy.source) == (7, (900, 300), "mixed")
    keys |= {"historyMinReclaimTokens": 5, "historyKeepRecentTokens": 0}
    assert policy_of(start("balanced", id="all", **keys)).source == "deployment-override"
    assert policy_of(start("custom", id="custom", **keys)).fresh == (8192, 3072)
    assert policy_of(start("off", id="off", **keys)).fresh is None


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"thresholdChars": 1}, "'thresholdChars' was removed: use 'nativeTriggerTokens'"),
        ({"freshThresholdChars": 1}, "use 'freshTriggerTokens'"),
        ({"freshTargetChars": 1}, "use 'freshTargetTokens'"),
        ({"freshBatchTriggerChars": 1}, "use 'aggregateTriggerTokens'"),
        ({"freshBatchTargetChars": 1}, "use 'aggregateTargetTokens'"),
        ({"historyTriggerChars": 1}, "use 'historyTriggerTokens'"),
        ({"historyKeepRecentChars": 1}, "use 'historyKeepRecentTokens'"),
        ({"historyMinReclaimChars": 1}, "use 'historyMinReclaimTokens'"),
        ({"historyKeepRecentTurns": 1}, "use 'historyKeepRecentToolCalls'"),
        ({"profile": "tokenpilot-inspired"}, "'lean' is the nearest"),
        ({"freshTriggerTokens": 9}, "set as a pair"),
        ({"nativeTriggerTokens": 9, "nativeTargetTokens": 9}, "must be below nativeTrigger"),
        ({"historyTriggerTokens": 0}, "must be an integer from 1"),
        ({"headChars": 1.5}, "must be an integer from 0"),
        ({"codeSkeleton": True}, "must be a mapping"),
        ({"custom": None}, "'custom' must be a mapping"),
        ({"custom": {"version": 3}}, "'custom.unit' is missing"),
        ({"custom": document(version=4)}, "custom.version"),
        ({"custom": document(version=True)}, "custom.version"),
        ({"custom": document(unit="percent")}, "one of tokens, context-percent"),
        ({"custom": document(extra=1)}, "'custom.extra' is unknown"),
        ({"custom": document(fresh={"trigger": 8192.5})}, "custom.fresh.trigger"),
        ({"custom": document(fresh={"enabled": False, "target": 8192})}, "must be below"),
        ({"custom": document(history={"minReclaim": 500_001})}, "must not exceed"),
        ({"custom": document(history={"keepRecentTurns": 3})}, "use 'keepRecentToolCalls'"),
        ({"custom": document(history={"keepRecent": 3})}, "use 'keepRecentTokens'"),
        ({"custom": document(unit="context-percent")}, "at most 100"),
    ],
)
def test_a_bad_setting_stops_loading(load, config, message):
    with pytest.raises(ConfigError, match=message):
        load(**config)


def percent(**changes):
    return document(
        unit="context-percent",
        fresh={"trigger": 2, "target": 0.5, **changes},
        aggregate={"trigger": 8, "target": 3},
        history={"trigger": 50, "keepRecentTokens": 0, "minReclaim": 9.6},
        tailTrim={"trigger": 70},
    )


def older(new, version):
    kept = {key: new["history"][key] for key in ("enabled", "trigger", "minReclaim")}
    history = {**kept, "keepRecentTurns": 4, "keepRecent": new["history"]["keepRecentTokens"]}
    old = {**new, "version": version, "history": history}
    return {key: value for key, value in old.items() if version == 2 or key != "tailTrim"}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("new", [DEFAULT, percent()], ids=["tokens", "percent"])
def test_older_documents_are_migrated(load, new, version):
    assert load(custom=older(new, version)).settings["custom"] == new


def test_percentages_follow_the_window_of_each_request(host_for):
    host = host_for("custom", custom=percent())
    policy = policy_of(host.session("s", model="m", context_window=200_001))
    assert (policy.fresh, policy.min_reclaim, policy.keep_tokens) == ((4000, 1000), 19200, 0)
    assert policy_of(host.session("s", model="n", context_window=100_000)).fresh == (2000, 500)


@pytest.mark.parametrize(
    ("window", "fresh", "message"),
    [
        (None, {}, "pass the model's context_window"),
        (100_000, {"target": 0.0001}, "is 0 tokens"),
        (100_000, {"target": 2.0001, "trigger": 2.0002}, "must be below"),
    ],
)
def test_percentages_that_do_not_resolve_fail_open_once(start, audit, window, fresh, message):
    session = start("custom", window=window, custom=percent(**fresh))
    history = work(3, 9000)
    assert [session.prepare(history[:end]) for end in (3, 5, 7)][-1] == history
    (failure,) = audit("failure")
    assert failure["operation"] == "policy-resolution"
    assert message in failure["errorMessage"]


def test_settings_are_frozen_for_a_session_across_restarts(host_for):
    strict = document(fresh={"trigger": 1000, "target": 500})
    host_for("custom", custom=strict).session("old")
    host, history = host_for("off"), work(1, 2000)
    assert changed(host.session("old").prepare(history), history) == ["c0"]
    assert host.session("old").handles("context_compression_retrieve")
    assert host.session("new").prepare(history) == history


def test_the_minimal_preset_pauses_the_selector_and_keeps_its_settings(host_for, audit):
    host = host_for("savings", historyTriggerTokens=75_000, historyMinReclaimTokens=1)
    history = [user(), *work(12, 5000)[1:], *step(*((f"p{n}", 4000) for n in range(5)))]
    options = {"model": "m", "context_window": 200_000}
    assert host.session("s", preset="minimal", **options).prepare(history) == history
    assert len(audit(status="disabled", cause="minimal-preset", component="history")) == 1
    history += step(("next", 5000))
    request = host.session("s", preset="standard", **options).prepare(history)
    assert "c0" in cleared(request)
    assert len(shown(request)["next"].split()) <= 1536
