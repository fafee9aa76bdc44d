"""The pill under DSH's composer, its details, and how saved settings reach sessions."""

import re

from dsh.rig import RUN_TESTS, checkpoint_in, retrieve
from dsh.scripted_model import OVERFLOW, Call
from dsh.web import (
    MARKUP,
    PHONE,
    assert_fits,
    close_settings,
    figure,
    new_session,
    open_oldest_session,
    open_settings,
    save,
)
from playwright.sync_api import expect

AMOUNT = r"~\$\d+\.\d+ \(\d+\.\d%\)"


def dollars(page, name):
    return float(re.search(r"\$([\d.]+)", figure(page, name).inner_text())[1])


def test_the_panel_shows_the_figures_and_settings_reach_new_sessions_only(web):
    page = web.visit()
    pill = page.locator("[data-composer-dock] .dto-pill")
    prints_markup = Call(
        "bash", {"description": "Print", "command": f'echo "{MARKUP}"; seq -f "saved row %g" 900'}
    )
    script = [RUN_TESTS, retrieve("case_33 "), prints_markup]
    request = web.turn(page, script, lambda: expect(pill).to_have_text("No savings figures yet"))
    lean, found, markup = request.tool_results
    assert "SPILL_ID" in lean and "test_case_33 PASSED" in found and MARKUP in markup
    expect(pill).to_have_text(re.compile(f"^{AMOUNT} saved$"))
    page.get_by_role("tab", name="Trajectory").click()
    expect(page.get_by_text("<script>window.hacked").first).to_be_visible()
    assert page.evaluate("window.hacked") is None
    page.get_by_role("tab", name="Chat").click()

    assert "retrieve_spill" in checkpoint_in(web.turn(page, [OVERFLOW]))
    pill.click()
    for name, value in {"Results shortened": "2", "Retrievals": "1", "Summaries": "1"}.items():
        expect(figure(page, name)).to_have_text(value)
    expect(figure(page, "Current context")).to_have_text(re.compile(r"[\d.]+K / 1M \(\d\.\d%\)"))
    expect(figure(page, "Cumulative cache hit")).to_have_text(re.compile(r"\d\d\.\d%"))
    saving = dollars(page, "Bill with no optimizer") - dollars(page, "Bill")
    assert abs(saving - dollars(page, "Money saved")) < 0.0002
    expect(page.locator(".dto-details")).to_contain_text("stays out of every later request")
    page.keyboard.press("Tab")
    page.keyboard.press("Escape")
    expect(page.locator(".dto-details")).to_be_hidden()
    expect(pill).to_be_focused()

    # The new session is opened before the change, and has not started.
    new_session(page)
    form = open_settings(page)
    form.get_by_label("Profile").select_option("classic")
    form.get_by_label("Summary threshold").fill("55.5")
    form.get_by_role("switch", name="Compact history").click()
    save(form)
    assert web.saved() == {"profile": "classic", "thresholdRatio": 0.555, "compaction": False}
    close_settings(page)

    request = web.turn(page, [RUN_TESTS])
    assert "chars omitted" in request.tool_results[-1] and "chars omitted" not in lean
    assert "context_compression_retrieve" not in request.parts[1]
    open_oldest_session(page)
    assert web.turn(page, [RUN_TESTS]).tool_results[-1] == lean
    # Our checkpoint quotes the user and DSH's does not, so this session still compacts.
    assert "<user>" in checkpoint_in(web.turn(page, [OVERFLOW]))

    page = web.visit("zh-CN")
    open_oldest_session(page, showing="Finished after request")
    page.set_viewport_size(PHONE)
    label = page.locator(".dto-pill span")
    expect(label).to_have_text(re.compile(f"^(节省|多花) {AMOUNT}$"))
    assert label.evaluate("(label) => label.scrollWidth <= label.clientWidth")
    label.click()
    expect(figure(page, "取回次数")).to_have_text(re.compile(r"\d"))
    assert_fits(page, ".dto-details")


def test_the_pill_tells_of_a_loss_a_missing_tokenizer_and_a_session_from_before_us(web):
    web.write(disabled=True)
    web.turn(web.visit(), [])
    web.stop()
    # With output so dear, the reply that retrieves costs more than all the cut tokens would have.
    prices = {"input": 1, "cacheRead": 0.1, "cacheWrite": 1, "output": 10_000}
    web.write(config={"profile": "classic", "prices": prices})
    page = web.visit()
    pill, details = page.locator(".dto-pill"), page.locator(".dto-details")
    open_oldest_session(page)
    expect(pill).to_have_text("No savings figures yet")
    pill.click()
    expect(details).to_contain_text("The figures start with this session’s next reply.")
    page.keyboard.press("Escape")

    new_session(page)
    idle = Call("bash", {"description": "Wait", "command": "true"})
    web.turn(page, [RUN_TESTS, retrieve("case_33 "), idle, idle])
    expect(pill).to_have_text(re.compile(f"^{AMOUNT} extra cost$"))
    pill.click()
    expect(figure(page, "Fewer tokens, over all requests")).to_have_text(re.compile(r"\dK"))
    assert dollars(page, "Bill") > dollars(page, "Bill with no optimizer")
    assert "saved" not in details.inner_text().lower()
    page.keyboard.press("Escape")

    form = open_settings(page)
    form.get_by_label("Profile").select_option("savings")
    save(form)
    close_settings(page)
    new_session(page)
    assert "SPILL_ID" not in web.turn(page, [RUN_TESTS]).tool_results[-1]
    page.get_by_role("button", name="needs attention").click()
    expect(details).to_contain_text("cuts nothing, because the model’s tokenizer is missing")
