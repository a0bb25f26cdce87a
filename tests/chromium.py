"""Opens a page in headless Chromium, and does there what a reader does."""

import shutil
from contextlib import contextmanager

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Tab:
    """Shows one page after another at one address. Chromium then keeps plotly compiled, which halves each load."""

    def __init__(self, page, file):
        self._page, self._file = page, file
        self._errors, self._requests = [], []
        self._devtools = page.context.new_cdp_session(page)
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type in ("error", "warning") and self._errors.append(message.text))
        page.on("pageerror", lambda error: self._errors.append(str(error)))
        page.on("request", lambda request: self._requests.append(request.url))

    @contextmanager
    def opened(self, html, width=1280, touch=False):
        """On leaving, the page must have logged no error and asked for nothing."""
        page, errors, requests = self._page, self._errors, self._requests
        # The last page must neither hand on its place nor be drawn again at the new width.
        page.evaluate("scrollTo(0, 0); document.body.replaceChildren()")
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme="light", media="screen")
        self._devtools.send("Emulation.setTouchEmulationEnabled", {"enabled": touch})
        self._file.write_text(html, encoding="utf-8")
        errors.clear()
        requests.clear()
        page.goto(self._file.as_uri())
        assert not errors
        page.wait_for_selector("body[data-drawn]")
        yield page
        assert page.locator("main img, main script, svg a").count() == 0
        assert not errors
        assert {url for url in requests if not url.startswith(("blob:", "data:"))} == {self._file.as_uri()}

    def touch(self, *path, end="touchEnd"):
        """Move a finger along these points. At one point, that is a tap."""
        for step, (x, y) in enumerate(path):
            event = {"type": "touchMove" if step else "touchStart", "touchPoints": [{"x": x, "y": y}]}
            self._devtools.send("Input.dispatchTouchEvent", event)
        self._devtools.send("Input.dispatchTouchEvent", {"type": end, "touchPoints": []})


@contextmanager
def chromium(folder):
    """Skips the test where there is none."""
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield Tab(browser.new_page(offline=True), folder / "report.html")


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.wait_for_function(
        """(width) => innerWidth === width && "drawn" in document.body.dataset
            && [...document.querySelectorAll(".plot")]
                .every((plot) => plot.layout.width === Math.floor(plot.getBoundingClientRect().width))""",
        arg=width,
    )


def column(page, table, number):
    return page.locator(f"#{table} tbody tr:visible td:nth-child({number})").all_text_contents()


def middle_of(element):
    """Where it is on the screen, once it has been scrolled there."""
    element.evaluate("element => element.scrollIntoView({block: 'center', behavior: 'instant'})")
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def point_at(page, mark, aside=0):
    """Again and again, as a plot that is still settling into its size drops a hover."""
    for _ in range(600):
        x, y = middle_of(mark)
        page.mouse.move(x + aside, y)
        page.wait_for_timeout(200)
        if told := mark.locator("xpath=ancestor::figure").locator(".hovertext").all_text_contents():
            return told[0]
    return pytest.fail("the mark never showed its text")
