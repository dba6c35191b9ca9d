"""What only a browser shows of the report: its layout, its filters and its policy."""

import shutil
from contextlib import chdir
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright
from reports import OUTCOMES, TRUTHS, enter_stored, rescore, rewrite, stored, twin

from flows.report.page import render
from flows.results.verdict import conclude
from tasks.files import ATTEMPTS, CURRICULUM

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
MARKUP = "</bdi></summary><script>document.title='run'</script><img src=x onerror=alert(1)>"
WIDE = "w" * 300
OPEN_ALL = "document.querySelectorAll('details').forEach(one => one.open = true)"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("report")):
        enter_stored()
        decisions = [replace(one, text=f"{one.text} {MARKUP}{WIDE}") for one in stored(CURRICULUM)]
        decisions[0] = replace(decisions[0], text="How  many\nZEBRAS?", label=WIDE, reason=WIDE)
        rewrite(CURRICULUM, 1, decisions)
        rewrite(ATTEMPTS, 1, [replace(one, text=f"okapi {MARKUP}") for one in stored(ATTEMPTS)])
        sets = {f"{kind}_{WIDE[:60]}": (kind, [*OUTCOMES]) for kind in TRUTHS}
        results = rescore(sets, text=MARKUP + WIDE)
        conclusion = conclude(results, [twin(results, control="random_reward")])
        (folder / "report.html").write_text(render(results, conclusion), encoding="utf-8")
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 390, "height": 844}) as context:
        yield context.new_page()


def test_it_works_offline_and_text_stays_text(page, address):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(address)
    page.evaluate(OPEN_ALL)
    for place in (".reply .box", ".example > summary", ".attempt .box"):
        assert MARKUP in page.locator(place).first.inner_text()
    assert (page.title(), requests, errors) == ("workspace: inconclusive", [address], [])
    assert page.locator("img").count() == 0
    page.evaluate("""document.body.append(
        Object.assign(document.createElement('script'), {text: 'document.title = "run"'}))""")
    assert page.title() == "workspace: inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize("width", [390, 1280])
def test_nothing_is_off_the_page_or_too_small_to_read(page, address, width):
    page.set_viewport_size({"width": width, "height": 844})
    page.goto(address)
    page.evaluate(OPEN_ALL)
    found = page.evaluate("""() => {
        const all = [...document.querySelectorAll('body *:not(script, option)')];
        return {
            width: document.documentElement.scrollWidth,
            right: Math.max(...all.map(one => one.getBoundingClientRect().right)),
            font: Math.min(...all.map(one => parseFloat(getComputedStyle(one).fontSize))),
            scaled: document.querySelectorAll('svg text, img').length,
        }
    }""")
    assert found["width"] <= width and found["right"] <= width
    assert found["font"] >= 11 and not found["scaled"]


@pytest.mark.slow
def test_search_finds_only_what_the_list_shows(page, address):
    page.goto(address)
    page.click("#questions > summary")
    for words, count in {" many zebras ": 1, "okapi": 0, "r1-q0": 0, "   ": 16}.items():
        page.fill("[name=words]", words)
        page.press("[name=words]", "Enter")
        expect(page.locator(".question:visible")).to_have_count(count)
        expect(page.locator("output")).to_have_text(f"{count} of 16 shown")


@pytest.mark.slow
@pytest.mark.parametrize("way", ["go_back", "reload"])
def test_filters_apply_what_they_show_after_coming_back(page, address, way):
    page.goto(address)
    page.click("#questions > summary")
    page.select_option("[name=reason]", "kept for training")
    kept = page.locator(".question:visible").count()
    assert 0 < kept < 16
    if way == "go_back":
        page.goto("about:blank")
    getattr(page, way)()
    chosen = page.input_value("[name=reason]")
    assert chosen or way == "reload"
    expect(page.locator(".question:not([hidden])")).to_have_count(kept if chosen else 16)
