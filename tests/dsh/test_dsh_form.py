"""The settings form and the review of the row, in cases too many for a browser."""

import pytest

from token_optimizer.adapters.dsh import form, row
from token_optimizer.settings import custom

FLASH = {"provider": "deepseek-official", "model": "deepseek-flash", "window": 131_072}


@pytest.fixture
def describe(tmp_path):
    def describe(config, model=FLASH, **typed):
        draft = {field: {"value": value} for field, value in typed.items()}
        request = {"config": config, "rowKeys": ["id"], "draft": draft, "model": model}
        return form.describe(request, tmp_path)

    return describe


@pytest.mark.parametrize(
    "wrong",
    [
        {"profile": None},
        {"profile": "tokenpilot-inspired", "thresholdChars": 1},
        {"thresholdRatio": 0.1},
        {"smallResultChars": 20_000},
        {"freshTriggerTokens": 5},
        {"profile:classic": None, "custom.unit": "tokens", "threshold": 50},
        {"custom": [], "tools": {"bash": {"__jsExpr": "undeclared"}}},
    ],
)
def test_sound_settings_outlive_their_neighbours_mistakes(describe, wrong):
    config = {"archiveRoot": "/archive", **wrong}
    sound, mistakes = row.review(config)
    assert sound == {"archiveRoot": "/archive"}
    assert {each.setting for each in mistakes} == set(wrong)
    shown = describe(config)
    assert shown["mistakes"] or shown["elsewhere"]


@pytest.mark.parametrize("typed", ["0", "-5", "101", "nan", "1e999", "6,5", "9" * 5000])
def test_a_threshold_that_is_no_percentage_is_marked(describe, typed):
    assert describe({}, threshold=typed)["mistakes"] == {"threshold": {"kind": "share"}}


def test_a_threshold_replaces_its_other_spellings_and_leaves_other_keys_alone(describe):
    saved = {"autoCompact": {"thresholdPercent": 70}, "maxTokens": 999}
    assert describe(saved)["values"]["threshold"] == 70
    unset = {"op": "unset", "path": ["autoCompact"]}
    assert describe(saved, threshold=" ")["edits"] == [unset]
    ratio = {"op": "set", "path": ["thresholdRatio"], "value": 0.333}
    assert describe(saved, threshold="33.3")["edits"] == [unset, ratio]


def test_amounts_survive_a_change_of_unit_and_back(describe):
    model = {**FLASH, "window": 1_048_576}
    (edit,) = describe({"profile": "custom"}, model, **{"custom.unit": "context-percent"})["edits"]
    assert edit["value"]["fresh"]["trigger"] == 0.78125
    saved = {"profile": "custom", "custom": edit["value"]}
    assert (
        describe(saved, model, **{"custom.unit": "tokens"})["edits"][0]["value"] == custom.DEFAULT
    )


def test_a_partial_custom_document_is_completed_under_any_profile(describe):
    shown = describe({"custom": {"fresh": {"target": 100, "targte": 1}}})
    assert [each["key"] for each in shown["replaced"]] == ["custom.fresh.targte"]
    fresh = {**custom.DEFAULT["fresh"], "target": 100}
    assert shown["edits"][0]["value"] == {**custom.DEFAULT, "fresh": fresh}


def test_the_correction_of_a_1_that_stood_for_true_is_saved(describe):
    assert describe({"compaction": 1})["mistakes"] == {"compaction": {"kind": "invalid"}}
    assert describe({"compaction": 1}, compaction=True)["edits"][0]["value"] is True


def test_only_a_profile_that_lacks_its_tokenizer_is_warned_of(describe, deepseek_tokenizer):
    assert describe({"profile": "off"})["tokenizer"] is None
    assert describe({"profile": "savings", "tokenizer": deepseek_tokenizer})["tokenizer"] is None
    other = describe({"profile": "savings"}, {"provider": "anthropic", "model": "claude"})
    assert other["tokenizer"] == {"model": "claude", "command": None}
