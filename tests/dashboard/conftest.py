import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import sync_playwright
from support import ANTHROPIC_PRICES, require


@pytest.fixture
def host(load):
    return load(profile="classic", prices=ANTHROPIC_PRICES)


@pytest.fixture
def address(home):
    """The real command, serving the test's home."""
    command = [sys.executable, "-m", "token_optimizer", "dashboard"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()
        server.terminate()


# For one module only: while Playwright runs, its thread has an event loop that others trip over.
@pytest.fixture(scope="module")
def browser():
    require(chromium := shutil.which("chromium"), "chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A tab that fails the test on a script error, a blocked resource or a dialog."""
    page, problems = browser.new_page(), []
    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
    yield page
    page.close()
    assert problems == []
