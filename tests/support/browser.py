"""Headless Chromium, which can reach nothing but loopback."""

import contextlib
import shutil

_PATIENCE = 90_000
"""Milliseconds. On a busy machine, Playwright's own five seconds are too few."""


@contextlib.contextmanager
def browser_page():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_PATIENCE)
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        # Otherwise it would imitate a graphics card on the processor.
        options = [*offline, "--disable-gpu", "--disable-software-rasterizer"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options)
        page = browser.new_page(reduced_motion="reduce")
        page.set_default_timeout(_PATIENCE)
        page.set_viewport_size({"width": 1400, "height": 2400})
        yield page
