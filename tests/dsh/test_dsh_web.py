"""DSH's own page in Chromium, with the shipped presets."""

import re
import shutil
import threading

import pytest
import yaml
from dsh.rig import HERE, ROW, RUN_TESTS, checkpoint_in, retrieve
from dsh.scripted_model import OVERFLOW, Call, Say
from playwright.sync_api import expect, sync_playwright
from support import code_blocks, require

MARKUP = "<script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"


@pytest.fixture
def visit(rig, shell):
    """Opens DSH's page. Its workspace is `rig.workspace`."""
    require(chromium := shutil.which("chromium"), "chromium is not on PATH")
    rig.install("web")
    documents = {"id": "workspace-controller", "config": {"documentsDirectory": str(rig.folder)}}
    repair = rig.folder / "web-wheel.patch.yml"
    repair.write_text(code_blocks("docs/hosts/dsh.md", "yaml")[1])
    patches = [*rig.patches(documents), HERE / "web-offline.patch.yml", repair]
    default = rig.folder / "deepseek-harness" / "default-workspace"
    rig.workspace = shutil.copytree(rig.workspace, default)
    server = rig.start("web", patches, "--no-open", "--host", "127.0.0.1", "--port", "0")
    try:
        url = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
        with sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=chromium)
            expect.set_options(timeout=30_000)

            def visit(locale):
                page = browser.new_page(locale=locale)
                page.goto(url)
                return page

            yield visit
    finally:
        server.terminate()
        server.communicate(timeout=60)


def turn(rig, page, script, meanwhile=lambda: None):
    """Send a message, and return the turn's last request."""
    closing = f"Finished after request {len(rig.model.requests)}."
    rig.model.play([*script, Say(closing)])
    composer = page.locator("[contenteditable=true]")
    composer.fill("Run the tests.")
    expect(page.get_by_role("button", name="Send message")).to_be_enabled()
    composer.press("Enter")
    meanwhile()
    expect(page.get_by_text(closing)).to_be_visible()
    return [request for request in rig.model.requests if request.purpose == "step"][-1]


def figure(page, name):
    return page.locator(f".dto-details dt:text-is('{name}') + dd")


def test_the_panel_shows_the_figures_and_settings_reach_new_sessions_only(rig, visit):
    page = visit("en-US")
    page.get_by_role("button", name="Continue").click()
    pill, seen = page.locator("[data-composer-dock] .dto-pill"), threading.Event()

    def see_it_wait():
        expect(pill).to_have_text("~0 tokens saved · waiting for session projection")
        seen.set()

    hostile = Call(
        "bash", {"description": "Print", "command": f'echo "{MARKUP}"; seq -f "saved row %g" 900'}
    )
    script = [lambda _: seen.wait(60) and RUN_TESTS, retrieve("case_33 "), hostile]
    lean, found, markup = turn(rig, page, script, see_it_wait).tool_results
    assert "SPILL_ID" in lean and "test_case_33 PASSED" in found and MARKUP in markup
    expect(pill).to_have_text(re.compile(r"^~\d[\d.]*K tokens saved$"))
    page.get_by_role("tab", name="Trajectory").click()
    expect(page.get_by_text("<script>window.hacked").first).to_be_visible()
    assert page.evaluate("window.hacked") is None
    page.get_by_role("tab", name="Chat").click()

    assert "retrieve_spill" in checkpoint_in(turn(rig, page, [OVERFLOW]))
    pill.click()
    for name, value in {"Results reduced": "2", "Retrievals": "1", "Summaries": "1"}.items():
        expect(figure(page, name)).to_have_text(value)
    expect(figure(page, "Current context")).to_have_text(re.compile(r"[\d.]+K / 1M \(\d\.\d%\)"))
    expect(figure(page, "Cumulative cache hit")).to_have_text(re.compile(r"\d\d\.\d%"))
    page.keyboard.press("Escape")

    # The new session is opened before the change, and has not started.
    page.get_by_role("button", name="New session").last.click()
    page.get_by_role("button", name="Settings").click()
    page.get_by_role("button", name="Token optimizer").click()
    settings = page.locator(".dto-settings")
    save, status = settings.get_by_role("button", name="Save"), settings.get_by_role("status")
    expect(settings.get_by_label("Summary threshold")).to_have_attribute("placeholder", "62.5")
    settings.get_by_label("Profile").select_option("custom")
    settings.get_by_label("Fresh: Target").fill("9000")
    expect(status).to_contain_text("'custom.fresh.target' (9000) must be below trigger (8192)")
    expect(save).to_be_disabled()
    settings.get_by_label("Fresh: Target").fill("2000")
    save.click()
    expect(status).to_contain_text("Saved")
    settings.get_by_label("Profile").select_option("classic")
    settings.get_by_label("Summary threshold").fill("55.5")
    settings.get_by_role("switch", name="Compact history").click()
    save.click()
    expect(status).to_contain_text("Saved")
    rows = yaml.safe_load((rig.home / "profiles/web/cordis.patch.yml").read_text())
    (stored,) = (row["config"] for row in rows if row["id"] == ROW)
    assert stored.pop("custom")["fresh"]["target"] == 2000
    assert stored == {"profile": "classic", "thresholdRatio": 0.555, "compaction": False}
    page.keyboard.press("Escape")

    request = turn(rig, page, [RUN_TESTS])
    assert "chars omitted" in request.tool_results[-1] and "chars omitted" not in lean
    assert "context_compression_retrieve" not in request.parts[1]
    page.get_by_role("treeitem", name="Scripted run").last.click()
    expect(page.get_by_text("Finished after request 0.")).to_be_visible()
    assert turn(rig, page, [RUN_TESTS]).tool_results[-1] == lean
    # Our checkpoint quotes the user and DSH's does not, so this session still compacts.
    assert "<user>" in checkpoint_in(turn(rig, page, [OVERFLOW]))

    page = visit("zh-CN")
    page.get_by_role("treeitem", name="Scripted run").last.click()
    page.locator(".dto-pill").click()
    expect(figure(page, "取回次数")).to_have_text(re.compile(r"\d"))
    page.get_by_role("button", name="设置").click()
    page.get_by_role("button", name="Token 优化").click()
    expect(page.get_by_label("摘要阈值")).to_have_value("55.5")


@pytest.fixture
def markup_in_a_setting(rig):
    rig.home.mkdir()
    (rig.home / "cordis.patch.yml").write_text(yaml.dump([{"id": ROW, "config": {MARKUP: 1}}]))


def test_a_bad_setting_is_shown_as_text(markup_in_a_setting, rig, visit):
    page = visit("en-US")
    page.get_by_role("button", name="Continue").click()
    turn(rig, page, [])
    page.get_by_role("button", name="needs attention").click()
    expect(page.locator(".dto-details .dto-problem")).to_contain_text("<script>window.hacked")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Settings").click()
    page.get_by_role("button", name="Token optimizer").click()
    expect(page.locator(".dto-settings [role=status]")).to_contain_text("<script>window.hacked")
    assert page.evaluate("window.hacked") is None
