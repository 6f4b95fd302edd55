"""`make test-browser`: the report in Chromium. Screenshots are left in `build/browser`."""

import os
import shutil

import keras
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from keras_softtree import SoftTree
from keras_softtree.explain import describe_tree, write_report
from tests.helpers import write_class_folders

HOSTILE = "\"><img src=x onerror='window.ran=1'><script>window.ran=1<"


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "Install chromium, or set CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    page, problems = browser.new_page(offline=True, viewport={"width": 1280, "height": 900}), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.url.startswith(("data:", "file:")) or problems.append(r.url))

    def open_report(tree):
        write_report(tree, tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        page.screenshot(path=tmp_path / "top.png")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield open_report
    page.close()
    assert problems == []


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_tree_folds_and_a_mistake_leads_to_its_leaf(digits_run, show):
    tree = describe_tree(digits_run, "digits")
    page = show(tree)
    expect(page.locator(".figures")).to_contain_text(f"{tree.figures['purity_percent']:.2f}%")
    expect(page.locator(".mistake")).to_have_count(min(12, len(tree.mistakes)))
    page.click("#node-0")
    expect(page.locator(".node:visible")).to_have_count(1)
    page.click("#unfold")
    expect(page.locator(".node:visible")).to_have_count(len(tree.nodes))
    page.click("#fold")
    link = page.locator(".mistake a").first
    link.click()
    expect(page.locator(link.get_attribute("href"))).to_be_in_viewport()
    page.set_viewport_size({"width": 400, "height": 800})
    assert fits(page)


def test_depth_eight_with_a_thousand_classes_stays_legible(show, tmp_path):
    layers = [keras.layers.Rescaling(1 / 64, -2), keras.layers.Flatten()]
    model = keras.Sequential([keras.Input((8, 8, 3)), *layers, SoftTree(depth=8, num_classes=1000)])
    images = np.random.default_rng(0).integers(0, 256, (3000, 8, 8, 3), dtype=np.uint8)
    names = [
        f"n{number:04} tench, Tinca tinca, freshwater dace-like game fish" for number in range(1000)
    ]
    tree = describe_tree(model, {"x": images, "y": np.arange(3000) % 1000}, class_names=names)
    page = show(tree)
    assert page.locator(".node:visible").count() < 45
    page.click("#unfold")
    expect(page.locator(".node:visible")).to_have_count(len(tree.nodes))
    boxes = page.evaluate(
        "[...document.querySelectorAll('.facts')].map(e => e.getBoundingClientRect().toJSON())"
    )
    assert min(box["width"] for box in boxes) > 300
    assert max(box["height"] for box in boxes) < 200
    assert fits(page)
    page.locator(".leaf").first.scroll_into_view_if_needed()
    page.screenshot(path=tmp_path / "unfolded.png")
    assert (tmp_path / "report.html").stat().st_size < 8_000_000


def test_class_and_file_names_stay_text(show, tmp_path):
    names = (HOSTILE, "{{ 7 * 7 }}", "café")
    folder = write_class_folders(tmp_path / "data", names=names)
    model = keras.Sequential(
        [keras.Input((8, 8, 1)), keras.layers.Flatten(), SoftTree(num_classes=3)]
    )
    page = show(describe_tree(model, folder, class_names=names, white=255))
    assert page.evaluate("window.ran") is None
    expect(page.locator("script")).to_have_count(1)
    expect(page.locator(".legend span")).to_have_text(list(names))
    assert any(
        HOSTILE in image.get_attribute("title") for image in page.locator(".examples img").all()
    )
