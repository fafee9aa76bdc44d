import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright
from support import ANTHROPIC_PRICES, exchange, prose, require, user

from token_optimizer.measure.holdout import HELD_OUT
from token_optimizer.values import events

expect.set_options(timeout=15_000)


@pytest.fixture
def host(load):
    return load(profile="classic", prices=ANTHROPIC_PRICES)


@pytest.fixture
def serve(home):
    """Starts the real command on the test's home, and returns its process and its address."""
    with ExitStack() as servers:

        def serve(*options):
            command = [sys.executable, "-m", "token_optimizer", "dashboard", *options]
            server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            servers.enter_context(server)
            servers.callback(server.kill)
            return server, server.stdout.readline().strip()

        yield serve


@pytest.fixture
def address(serve):
    return serve()[1]


@pytest.fixture
def proxied(host):
    """Records a session as the proxy does, with one reply for each usage."""

    def proxied(id, *usages, **labels):
        session, history = host.session(id, labels=labels), [user()]
        for number, usage in enumerate(usages):
            if labels.get("group") != HELD_OUT:
                session.prepare(history)
                session.record_usage(usage)
            with session.recording():
                session.agent.log.record(events.RELAYED, {"cost": session.agent.prices.cost(usage)})
            history += exchange(f"c{number}", prose(number, 60_000), command=f"make step{number}")
        return session

    return proxied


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
