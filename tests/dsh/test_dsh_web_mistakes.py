"""Mistakes in our row of a patch file, as the page shows them and lets them be fixed."""

import yaml
from dsh.rig import ROW, RUN_TESTS, retrieve
from dsh.web import MARKUP, close_settings, new_session, open_oldest_session, open_settings, save
from playwright.sync_api import expect


def test_no_mistake_takes_retrieval_away_and_a_fix_needs_no_restart(web):
    web.turn(web.visit(), [RUN_TESTS])
    web.stop()
    web.write(config="profile:classic")
    page = web.visit()
    pill = page.locator(".dto-pill")
    open_oldest_session(page)
    expect(pill).to_contain_text("needs attention")
    found = web.turn(page, [retrieve("case_33 ")]).tool_results[-1]
    assert "test_case_33 PASSED" in found

    new_session(page)
    assert "SPILL_ID" not in web.turn(page, [RUN_TESTS]).tool_results[-1]
    form = open_settings(page)
    expect(form).to_contain_text("“config” is not a set of keys and values")
    form.get_by_label("Summary threshold").fill("70")
    save(form)
    assert web.saved() == {"thresholdRatio": 0.7}
    close_settings(page)
    expect(pill).not_to_contain_text("needs attention")
    assert "SPILL_ID" in web.turn(page, [RUN_TESTS]).tool_results[-1]

    open_settings(page)
    web.write(config=[{"profile": "classic"}])
    expect(form).to_contain_text("not [{'profile': 'classic'}]")
    form.get_by_label("Profile").select_option("classic")
    save(form)
    assert web.saved() == {"profile": "classic"}

    web.write(config={"profile": "leen", MARKUP: 1, "maxTokens": 999})
    expect(form.get_by_label("Profile")).to_have_attribute("aria-invalid", "true")
    form.get_by_label("Profile").select_option("lean")
    form.get_by_role("button", name=f"Remove “{MARKUP}”").click()
    save(form)
    assert web.saved() == {"profile": "lean", "maxTokens": 999}
    assert page.evaluate("window.hacked") is None

    web.write(profile="classic")
    expect(form).to_contain_text("“profile” stands beside “config”")
    close_settings(page)
    expect(pill).to_contain_text("needs attention")
    new_session(page)
    request = web.turn(page, [RUN_TESTS])
    assert "SPILL_ID" not in request.tool_results[-1] and "retrieve_spill" in request.parts[1]


def test_a_mistake_in_the_home_patch_is_reported_and_must_be_fixed_there(web):
    home_patch = web.rig.home / "cordis.patch.yml"
    home_patch.write_text(yaml.dump([{"id": ROW, "config": MARKUP[:8]}]))
    page = web.visit()
    assert "retrieve_spill" in web.turn(page, []).parts[1]
    page.get_by_role("button", name="needs attention").click()
    expect(page.locator(".dto-details")).to_contain_text("The settings have a mistake")
    page.keyboard.press("Escape")
    form = open_settings(page)
    expect(form.locator("code")).to_contain_text("not '<script>'")
    form.get_by_role("button", name="Save").click()
    expect(form.get_by_role("status")).to_contain_text("If a home patch or a --patch file")

    web.stop()
    home_patch.write_text(f"- id: {ROW}\n  config:\n    maxTokens: !!js undeclared\n")
    page = web.visit()
    assert "retrieve_spill" in web.turn(page, []).parts[1]
    expect(open_settings(page)).to_contain_text("'maxTokens' has a !!js expression that fails")

    # A row that tells DSH to wait for a service is obeyed, so the page can only say so.
    web.stop()
    home_patch.write_text(yaml.dump([{"id": ROW, "inject": ["absent"]}]))
    form = open_settings(web.visit())
    expect(form.get_by_role("status")).to_contain_text("The plugin is not running")
