"""The settings page: its advice, its messages and its unsaved changes."""

from dsh.web import PHONE, assert_fits, close_settings, open_settings, save
from playwright.sync_api import expect


def mistake_at(form, label):
    """The message that the field is marked with."""
    field = form.get_by_label(label)
    expect(field).to_have_attribute("aria-invalid", "true")
    return form.locator(f"[id='{field.get_attribute('aria-describedby')}']")


def test_it_advises_converts_and_marks_each_mistake_in_both_languages(web):
    page = web.visit()
    form = open_settings(page)
    profile, threshold = form.get_by_label("Profile"), form.get_by_label("Summary threshold")
    expect(profile.locator("option:checked")).to_have_text("Lean (recommended)")
    expect(form).to_contain_text("Lean is the default. It saved the most")
    expect(threshold).to_have_attribute("placeholder", "62.5")
    expect(form.locator(".dto-notice")).to_have_count(0)
    profile.select_option("custom")
    expect(form.locator(".dto-notice")).to_contain_text("cuts nothing without the tokenizer")
    expect(form.locator(".dto-notice code")).to_contain_text("tokenizers download deepseek-ai/")

    mistakes = {
        "Summary threshold": ("150", "Enter a percentage above 0 and at most 100."),
        "Fresh: Target": ("9000", "Must be below Trigger (8192)."),
        "History: Trigger": ("", "Enter a whole number, 1 or more."),
        "History: Recent calls kept": ("ten", "Enter a whole number, 0 or more."),
    }
    for label, (typed, _) in mistakes.items():
        form.get_by_label(label).fill(typed)
    for label, (_, message) in mistakes.items():
        expect(mistake_at(form, label)).to_have_text(message)
    expect(form.get_by_role("alert")).to_have_count(len(mistakes))
    expect(form.get_by_role("button", name="Save")).to_be_disabled()
    threshold.fill("10")
    expect(mistake_at(form, "Summary threshold")).to_contain_text("Must be above 16%")

    form.get_by_role("button", name="Discard").click()
    expect(profile).to_have_value("lean")
    profile.select_option("custom")
    form.get_by_label("Fresh: Target").fill("2000")
    form.get_by_label("Unit of the amounts").select_option("context-percent")
    expect(form.get_by_label("Fresh: Target (%)")).to_have_value("0.2")
    expect(form.get_by_label("History: Trigger (%)")).to_have_value("50")
    expect(form.get_by_label("History: Recent calls kept")).to_have_value("10")
    save(form)
    assert web.saved()["custom"]["fresh"] == {"enabled": True, "trigger": 0.8192, "target": 0.2}

    page = web.visit("zh-CN")
    form = open_settings(page, "设置", "Token 优化")
    page.set_viewport_size(PHONE)
    form.get_by_label("新结果: 目标值").fill("1")
    expect(mistake_at(form, "新结果: 目标值")).to_have_text("必须小于触发值（0.8192）。")
    assert_fits(page, ".dto-settings")
    assert form.bounding_box()["width"] > 280
    uncovered = """(field) => {
      const { left, bottom } = field.getBoundingClientRect()
      return document.elementFromPoint(left + 20, bottom - 2) === field
    }"""
    for field in form.locator("input, select").all():
        field.focus()
        assert field.evaluate(uncovered), field.get_attribute("aria-label")


def test_unsaved_changes_are_kept(web):
    page = web.visit()
    form = open_settings(page)
    profile, target = form.get_by_label("Profile"), form.get_by_label("Fresh: Target")
    status = form.get_by_role("status")
    profile.select_option("custom")
    target.fill("9000")

    # Out of sight, the mistake does not keep another profile from being saved.
    profile.select_option("classic")
    save(form)
    assert web.saved() == {"profile": "classic"}
    profile.select_option("custom")
    expect(target).to_have_value("9000")
    target.fill("2000")
    close_settings(page)
    page.reload()
    open_settings(page)
    expect(target).to_have_value("2000")
    expect(status).to_have_text("You have unsaved changes.")

    held = []
    page.route("**/*mutate*", lambda route: held.append(route), times=1)
    with page.expect_request("**/*mutate*"):
        form.get_by_role("button", name="Save").click()
    expect(status).to_have_text("Saving…")
    target.fill("1500")
    held.pop().continue_()
    expect(status).to_have_text("You have unsaved changes.")
    assert web.saved()["custom"]["fresh"]["target"] == 2000
    expect(target).to_have_value("1500")

    web.stop()
    form.get_by_role("button", name="Save").click()
    expect(status).to_contain_text("DSH is not answering. Your changes are kept")
    expect(target).to_have_value("1500")
