"""DSH's own page in Chromium, with the shipped presets."""

import re
import shutil
import threading

import yaml
from dsh.rig import HERE, ROW
from dsh.scripted_model import Say
from playwright.sync_api import TimeoutError as Timeout
from playwright.sync_api import expect
from support import code_blocks

MARKUP = "<script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"
PHONE = {"width": 390, "height": 844}
DESKTOP = {"width": 1280, "height": 720}
PATIENCE_MS = 60_000


class Web:
    """The `web` profile, installed and not yet started. Its workspace is `rig.workspace`."""

    def __init__(self, rig, browser):
        self.rig, self._browser = rig, browser
        self._server, self._url, self._welcomed = None, None, False
        self.profile = rig.install("web")
        self.patch = self.profile.manifest.with_name("cordis.patch.yml")
        default = rig.folder / "deepseek-harness" / "default-workspace"
        rig.workspace = shutil.copytree(rig.workspace, default)

    def start(self):
        rig = self.rig
        documents = {"documentsDirectory": str(rig.folder)}
        repair = rig.folder / "web-wheel.patch.yml"
        repair.write_text(code_blocks("docs/hosts/dsh.md", "yaml")[1])
        patches = rig.patches({"id": "workspace-controller", "config": documents})
        patches = [*patches, HERE / "web-offline.patch.yml", repair]
        self._server = rig.start("web", patches, "--no-open", "--host", "127.0.0.1", "--port", "0")
        lines = self._server.stdout
        self._url = next(found[0] for line in lines if (found := re.search(r"http://\S+", line)))

    def stop(self):
        if server := self._server:
            self._server = None
            server.terminate()
            server.communicate(timeout=60)

    def visit(self, locale="en-US"):
        """A new tab. The first starts DSH, and is in English."""
        if not self._server:
            self.start()
        page = self._browser.new_page(locale=locale, viewport=DESKTOP)
        page.set_default_timeout(PATIENCE_MS)
        page.goto(self._url)
        if not self._welcomed:
            page.get_by_role("button", name="Continue").click()
            expect(page.get_by_role("button", name="Continue")).to_be_hidden()
            self._welcomed = True
        return page

    def other_rows(self):
        """What DSH keeps in the profile's patch, such as that the welcome was seen."""
        return [row for row in yaml.safe_load(self.patch.read_text()) or [] if row["id"] != ROW]

    def write(self, **row):
        """Put our row in the profile's patch, as an editor would. A running DSH reloads it."""
        rows = self.other_rows() if self.patch.exists() else []
        draft = self.patch.with_suffix(".new")
        draft.write_text(yaml.safe_dump([*rows, {"id": ROW, **row}]))
        draft.replace(self.patch)

    def saved(self):
        """The `config` of our row in the profile's patch."""
        (config,) = (r["config"] for r in yaml.safe_load(self.patch.read_text()) if r["id"] == ROW)
        return config

    def turn(self, page, script, meanwhile=lambda: None):
        """Send a message, and return the last request. The model waits for `meanwhile`."""
        model, seen = self.rig.model, threading.Event()
        closing = f"Finished after request {len(model.requests)}."
        model.play([*script, Say(closing)])
        model.route = lambda _: None if seen.wait(PATIENCE_MS / 1000) else Say("Too late.")
        composer = page.locator("[contenteditable=true]")
        composer.fill("Run the tests.")
        expect(page.get_by_role("button", name="Send message")).to_be_enabled()
        composer.press("Enter")
        try:
            meanwhile()
        finally:
            seen.set()
        expect(page.get_by_text(closing)).to_be_visible()
        return [request for request in model.requests if request.purpose == "step"][-1]


def open_oldest_session(page, showing="Finished after request 0."):
    """The one longest unused. By its place, since DSH may have stopped before it had a title."""
    expect(page.get_by_role("treeitem").nth(2)).to_be_visible()
    page.get_by_role("treeitem").last.click()
    expect(page.get_by_text(showing)).to_be_visible()


def new_session(page):
    page.get_by_role("button", name="New session").last.click()
    expect(page.get_by_text("Finished after request")).to_have_count(0)


def open_settings(page, settings="Settings", section="Token optimizer"):
    """DSH closes its settings when a blank session has loaded, so this may take a second try."""
    form = page.locator(".dto-settings")
    for _ in range(PATIENCE_MS // 5000):
        if not page.locator("[data-shortcut-modal=settings]").count():
            page.get_by_role("button", name=settings, exact=True).click()
        try:
            page.get_by_role("dialog").get_by_role("button", name=section).click(timeout=5000)
            form.locator("select, [role=status]:not(:empty)").first.wait_for(timeout=5000)
        except Timeout:
            continue
        return form
    raise AssertionError("the settings did not open")


def close_settings(page):
    page.keyboard.press("Escape")
    expect(page.locator(".dto-settings")).to_be_hidden()


def save(form):
    form.get_by_role("button", name="Save").click()
    expect(form.get_by_role("status")).to_contain_text("Saved.")


def figure(page, name):
    return page.locator(f".dto-details dt:text-is('{name}') + dd")


def assert_fits(page, selector):
    """Nothing of it is beyond the sides of the screen, or needs scrolling sideways."""
    beyond = """(all) => all.filter((each) => {
      const { left, right } = each.getBoundingClientRect()
      const scrolls = getComputedStyle(each).overflowX === 'auto'
      return left < 0 || right > innerWidth || (scrolls && each.scrollWidth > each.clientWidth)
    }).map((each) => each.outerHTML.slice(0, 80))"""
    everything = page.locator(f"{selector}, {selector} *")
    assert everything.count() and everything.evaluate_all(beyond) == []
