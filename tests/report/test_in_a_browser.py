"""Both pages in headless Chromium. The tests are few and long, as loading a page takes seconds."""

import re
import shutil
from contextlib import contextmanager
from html import escape
from xml.etree import ElementTree

import pytest
import yaml

from tests.made_up_sweep import made_up_sweep, page_of
from tests.onnx_models import product_chain
from tests.pinned_segments import CHIP, pin
from tests.sweep.sweep_cases import ARRAY, gemm, small
from zigzag_plus import run, run_sweep
from zigzag_plus.core.examples import resolve
from zigzag_plus.core.text import format_energy
from zigzag_plus.report import text
from zigzag_plus.report.run_page import run_page

NAMES = ["</script><b>x", "<!--<script>", '<a href="x">y</a>', "&lt;%{x}$a$", "<img src=x>", "2024-01-01", "007"]
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def opened(html, folder):
    """On leaving, the page must have logged no error and asked for nothing."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    file = folder / "report.html"
    file.write_text(html, encoding="utf-8")
    errors, requests = [], []
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(offline=True)
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        assert not errors
        page.wait_for_selector("body[data-drawn]")
        yield page
        assert page.locator("main img, main script, svg a").count() == 0
    assert not errors
    assert {url for url in requests if not url.startswith(("blob:", "data:"))} == {file.as_uri()}


def marks(page):
    return page.evaluate("""() => Object.fromEntries(
        [...document.querySelectorAll(".plot")].map((plot) => [plot.id, plot.querySelectorAll(".point").length]))""")


def column(page, table, number):
    return page.locator(f"#{table} tbody tr:visible td:nth-child({number})").all_text_contents()


def saved_texts(page, figure):
    with page.expect_download() as download:
        page.click(f"[data-figure={figure}] .save")
    assert download.value.suggested_filename == f"{figure}.svg"
    return {"".join(each.itertext()) for each in ElementTree.parse(download.value.path()).iterfind(".//{*}text")}


def leave_and_return(page):
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-drawn]")


def point_at(page, mark, aside=0):
    """Again and again, as a plot that is still settling into its size drops a hover."""
    for _ in range(600):
        mark.evaluate("mark => mark.scrollIntoView({block: 'center', behavior: 'instant'})")
        box = mark.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2 + aside, box["y"] + box["height"] / 2)
        page.wait_for_timeout(200)
        if told := mark.locator("xpath=ancestor::figure").locator(".hovertext").all_text_contents():
            return told[0]
    return pytest.fail("the mark never showed its text")


def test_the_page_of_a_run(tmp_path):
    hardware = yaml.safe_load(resolve("tpu_like", "hardware").read_text())
    hardware["name"] = NAMES[0]
    names = [*hardware["memories"]]
    names[-2] = "<i>buffer"
    hardware["memories"] = dict(zip(names, hardware["memories"].values(), strict=True))
    result = run(product_chain(NAMES), hardware, fusion=False, prefetch=False)
    document = result.to_dict()
    with opened(run_page(result), tmp_path) as page:
        assert page.title() == page.inner_text("h1") == f"chain on {NAMES[0]}"
        drawn = marks(page)
        assert (len(drawn), min(drawn.values()) > 0) == (10, True)
        stacks = page.evaluate("document.getElementById('energy-by-layer').data.filter(t => t.type == 'bar')")
        heights = [sum(parts) for parts in zip(*(trace["y"] for trace in stacks), strict=True)]
        assert heights == pytest.approx([layer["energy_pj"] / 1000 for layer in document["layers"]])

        assert page.locator("#energy-by-layer .xtick").all_text_contents() == NAMES
        for figure in ("energy-by-memory", "energy-by-layer", "memory-hierarchy", "memory-fill"):
            assert "<i>buffer" in page.text_content(f"#{figure}")
        assert set(NAMES) <= saved_texts(page, "energy-by-layer")

        whole = document["totals"]["energy_pj"]
        dram = sum(f["energy_pj"] for each in document["layers"] for f in each["traffic"] if f["memory"] == "dram")
        for shown in (whole - dram, whole):
            page.locator("#energy-by-operator .traces", has_text="dram").locator(".legendtoggle").click()
            label = f"{format_energy(shown)} ({text.share(shown, whole)})"
            page.wait_for_selector(f"#energy-by-operator .annotation-text:text-is('{label}')")
            assert [words for words in saved_texts(page, "energy-by-operator") if "%" in words] == [label]
        amounts = [1.0007 * 1.9**power for power in range(-3, 48)] + [999.4, 999.6, 0.995e6, 1e6]
        written = page.evaluate("amounts => amounts.map((pj) => energyAndShare(pj, 1e6))", amounts)
        assert written == [escape(f"{format_energy(pj)} ({text.share(pj, 1e6)})") for pj in amounts]

        assert point_at(page, page.locator("#energy-by-layer .scatterlayer .point").nth(2)).startswith(NAMES[2])
        page.mouse.down()
        page.mouse.up()
        assert "parallel for" in page.inner_text("#layer-table .details")
        assert page.inner_text("tr.found .opener") == NAMES[2]
        for _ in range(2):
            page.click("#layer-table th:has-text('MACs')")
        assert column(page, "layer-table", 2) == NAMES[::-1]
        page.fill("#layer-table [type=search]", "SCRIPT")
        assert column(page, "layer-table", 2) == NAMES[1::-1]

        page.select_option("[data-figure=roofline] select", index=1)
        page.wait_for_selector("#roofline .xtitle:has-text('<i>buffer')")

        leave_and_return(page)
        assert page.input_value("[data-figure=roofline] select") in page.text_content("#roofline .xtitle")
        assert (page.input_value("#layer-table [type=search]"), column(page, "layer-table", 2)) == ("", NAMES)


def test_the_segments_on_a_phone(tmp_path):
    chip = CHIP | {"memories": dict(zip(("sums", "<i>buffer", "dram"), CHIP["memories"].values(), strict=True))}
    result = run(product_chain(NAMES[:3]), chip, pin(NAMES[:2], ("D", 2)))
    with opened(run_page(result), tmp_path) as page:
        page.set_viewport_size({"width": 390, "height": 800})
        page.wait_for_function("document.documentElement.scrollWidth <= 390")
        assert "<i>buffer.r_port_1" in page.locator("#timeline .annotation-text").all_text_contents()
        assert column(page, "segment-table", 2) == [f"{NAMES[0]} to {NAMES[1]}", NAMES[2]]

        told = point_at(page, page.locator("#timeline .trace").last.locator(".point").first)
        assert told.startswith(f"Segment 1: {NAMES[0]} to {NAMES[1]}")
        assert told.endswith("segments: D in 2 tiles of 2")
        page.mouse.down()
        page.mouse.up()
        nest = page.inner_text("#segment-table .details pre")
        assert f"  {NAMES[0]}(D=2)\n  {NAMES[1]}(D=2)" in nest

        page.locator("#layer-table .opener").nth(1).click()
        shared, own = page.locator("#layer-table .details pre").all_text_contents()
        assert (shared, own.splitlines()[0]) == (f"# segment 1\n{nest}", "# one tile: D=2 of 4")
        page.check("#segment-table [type=checkbox]")
        assert page.inner_text("#segment-table output") == "1 of 1 rows"


def test_the_page_of_a_sweep(tmp_path):
    document = made_up_sweep(models=NAMES[:2], style=NAMES[2], styles=NAMES[3:5])
    with opened(page_of(document), tmp_path) as page:
        fronts = dict.fromkeys(("pareto", "energy-against-area", "latency-against-area"), 16)
        assert marks(page) == fronts | {"effect-1": 9, "effect-2": 9, "effect-3": 6}
        assert page.locator("#effect-3 .xtick").all_text_contents() == NAMES[3:5]
        assert page.locator("#scope option").all_text_contents() == ["All models together", *NAMES[:2]]

        page.select_option("#scope", index=2)
        page.wait_for_selector("body[data-drawn]")
        assert "Point 1: " in page.inner_text("[data-view]:visible")
        told = point_at(page, page.locator("#pareto .scatterlayer .trace").last.locator(".point").first)
        for expected in (f"Point 1, {NAMES[1]}", "rows = 8", "memories.sram.size = 128 B", f"{NAMES[2]} = {NAMES[3]}"):
            assert expected in told

        page.click("#point-table th:has-text('size')")
        assert column(page, "point-table", 4) == ["128 B"] * 12 + ["512 B"] * 12 + ["2 KiB"] * 12
        for first in ("32 µJ", "512 µJ"):
            page.click("#point-table th:has-text('Energy')")
            energies = column(page, "point-table", 6)
            assert (energies[0], energies[-4:]) == (first, [""] * 4)
        page.check("#point-table [type=checkbox]")
        assert column(page, "point-table", 10) == ["on the front"] * 3

        leave_and_return(page)
        assert page.input_value("#scope") == "All models together"
        assert "Points 0-1: " in page.inner_text("[data-view]:visible")
        assert (page.is_checked("#point-table [type=checkbox]"), len(column(page, "point-table", 1))) == (False, 36)


def test_a_mark_of_the_front_gives_its_own_point_and_that_number_exports_it(tmp_path):
    """Against area, the slower clocks lie right under the front. The larger DRAM changes no figure."""
    models = [{"model": [gemm(rows)], "name": str(rows)} for rows in (8, 64)]
    parameters = {ARRAY: [[2, 2], [8, 8]], "clock_mhz": [100, 400, 399], "memories.dram.size": ["1 GiB", "2 GiB"]}
    result = run_sweep(small(parameters, models=models, objective="energy"), jobs=1)
    with opened(page_of(result.to_dict()), tmp_path) as page:
        for figure in ("pareto", "energy-against-area"):
            front = page.locator(f"#{figure} .scatterlayer .trace").last
            numbers = list(filter(None, front.locator(".textpoint").all_text_contents()))
            assert numbers == ["4", "16"]
            for at, (number, size) in enumerate(zip(numbers, (2, 8), strict=True)):
                chip = result.accelerator(int(number))
                assert (chip["clock_mhz"], chip["operational_array"]["sizes"]) == (400, [size, size])
                for aside in (0, 3):
                    told = point_at(page, front.locator(".point").nth(2 * at), aside)
                    assert told.startswith(f"Points {number}-")
                    assert told.endswith(f"The same figures: point {int(number) + 2}")
                page.mouse.down()
                page.mouse.up()
                page.wait_for_selector(f"tr.found.marked td:text-is('{number}-{int(number) + 1}')")
        best = re.search(r"Points (\d+)-(\d+)", page.inner_text("[data-view]:visible .card strong"))
        assert [result.accelerator(int(point)) for point in best.groups()] == [result.accelerator(16)] * 2
