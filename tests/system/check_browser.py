"""`make test-browser`: the pages in Chromium. Screenshots are left in `build/browser`."""

import os
import shutil

import keras
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from keras_softtree import ClassTree, SoftTree
from keras_softtree.data import load_dataset
from keras_softtree.explain import describe_tree, why, write_report
from tests.helpers import write_class_folders

HOSTILE = "\"><img src=x onerror='window.ran=1'><script>window.ran=1<"

every_width = pytest.mark.parametrize("width", [1280, 360])


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "Install chromium, or set CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.url.startswith(("data:", "file:")) or problems.append(r.url))

    def open_page(path, width=1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        page.screenshot(path=tmp_path / "page.png", full_page=True)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert fits(page)
        return page

    yield open_page
    page.close()
    assert problems == []


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def written(tree, folder):
    write_report(tree, folder / "report.html")
    return tree, folder / "report.html"


@pytest.fixture(scope="module")
def digits(digits_run, tmp_path_factory):
    split = load_dataset().test
    data = {"x": split.inputs(), "y": split.targets}
    data["x"][:, 5:] = 0  # For more mistakes.
    return written(describe_tree(digits_run, data), tmp_path_factory.mktemp("digits"))


@pytest.fixture(scope="module", params=["class tree", "depth 12"])
def thousand(request, tmp_path_factory):
    is_deep = request.param == "depth 12"
    tree = SoftTree(depth=12, num_classes=1000) if is_deep else ClassTree(list(range(1000)))
    layers = [keras.layers.Rescaling(1 / 64, -2), keras.layers.Flatten(), tree]
    model = keras.Sequential([keras.Input((16, 16, 3)), *layers])
    images = np.random.default_rng(0).integers(0, 256, (5000, 16, 16, 3), dtype=np.uint8)
    names = [f"n{k:04} tench, Tinca tinca, freshwater dace-like game fish" for k in range(1000)]
    description = describe_tree(
        model, {"x": images, "y": np.arange(5000) % 1000}, class_names=names
    )
    return written(description, tmp_path_factory.mktemp("thousand"))


@every_width
def test_the_matrix_has_every_mistake_and_leads_to_the_node_that_made_it(digits, show, width):
    tree, page = digits[0], show(digits[1], width)
    order = tree.source.schema.hierarchy.classes
    counts = [int(text or 0) for text in page.locator(".matrix tr + tr td").all_inner_texts()]
    assert counts == np.array(tree.figures["confusion"])[np.ix_(order, order)].ravel().tolist()
    tags = page.locator(".tree .tag").all_text_contents()
    assert sum(int(tag.split()[0]) for tag in tags) == len(tree.mistakes) > 20
    assert page.locator(".scrolls").evaluate("box => box.scrollWidth <= box.clientWidth")

    (truth, prediction), nodes = max(tree.confusions.by_pair.items(), key=lambda p: p[1].total())
    ((node, count),) = nodes.most_common(1)
    page.click("#fold")
    expect(page.locator(".node:visible")).to_have_count(1)
    page.get_by_label(f"{truth} taken for {prediction}: {nodes.total()}", exact=True).click()
    expect(target := page.locator(f"#node-{node}")).to_be_in_viewport()
    expect(target.locator(".heading")).to_have_text(tree.heading(node))
    expect(
        target.locator("..").get_by_text(f"{truth} taken for {prediction} ({count}\u00d7)")
    ).to_be_visible()


@every_width
def test_the_keyboard_alone_goes_from_a_class_to_its_leaf_and_folds_the_tree(digits, show, width):
    tree, page = digits[0], show(digits[1], width)
    for key in ("Tab", "Enter", "Tab", "Tab", "Enter"):  # The tree's section, then "Fold all".
        page.keyboard.press(key)
    expect(page.locator(".node:visible")).to_have_count(1)
    page.keyboard.type("/7")
    expect(page.locator(".class:visible")).to_have_count(1)
    expect(page.locator(".predicted:visible a")).to_have_count(len(tree.confusions.leaves[7]))
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    leaf = page.locator(f"#node-{tree.confusions.leaves[7].most_common(1)[0][0]}")
    expect(leaf).to_be_focused()
    expect(leaf).to_be_in_viewport()


def test_a_printout_has_what_is_folded_or_filtered(digits, show, tmp_path):
    tree, page = digits[0], show(digits[1], 700)
    page.click("#fold")
    page.fill("#find", "no such class")
    expect(page.locator("#found")).to_have_text("No class has that name")
    page.emulate_media(media="print")
    page.pdf(path=tmp_path / "report.pdf")
    shown = "elements => elements.filter(each => each.checkVisibility()).length"
    assert page.locator(".node").evaluate_all(shown) == len(tree.nodes)
    assert page.locator(".predicted").evaluate_all(shown) == 10
    assert fits(page)
    page.emulate_media(media="screen")
    expect(page.locator(".node:visible")).to_have_count(1)


@every_width
def test_a_thousand_classes_stay_legible_and_small(thousand, show, width, tmp_path):
    page = show(thousand[1], width)
    assert thousand[1].stat().st_size < 10_000_000
    assert page.locator(".node:visible").count() < 45
    expect(page.locator(".class:visible")).to_have_count(12)
    page.fill("#find", "N0777")
    page.locator(".class:visible .pairs a").first.click()
    expect(page.locator(".node:focus")).to_be_in_viewport()
    page.screenshot(path=tmp_path / "found.png")
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
    page.click("#unfold")
    widths = page.locator(".node .facts").evaluate_all("all => all.map(each => each.offsetWidth)")
    assert min(widths) > 200
    assert fits(page)


@every_width
def test_class_group_and_file_names_stay_text(show, width, tmp_path):
    names = (HOSTILE, "{{ 7 * 7 }}", "café")
    folder = write_class_folders(tmp_path / "data", names=names)
    tree = ClassTree([{"</style></script><b>": [0, 2]}, 1])
    model = keras.Sequential([keras.Input((8, 8, 1)), keras.layers.Flatten(), tree])
    model.set_weights([np.eye(64, 3), np.zeros(3)])
    page = show(
        written(describe_tree(model, folder, class_names=names, white=255), tmp_path)[1], width
    )
    expect(page.locator("script")).to_have_count(1)
    expect(page.locator("#node-0 .heading")).to_have_text("</style></script><b> or {{ 7 * 7 }}?")
    assert sorted(page.locator(".class .name").all_inner_texts()) == sorted(names)
    assert any(
        HOSTILE in image.get_attribute("alt") for image in page.locator(".examples img").all()
    )
    page.fill("#find", "CAFE")
    expect(page.locator(".class:visible .name")).to_have_text(["café"])
    assert page.evaluate("window.ran") is None

    decision = why(model, folder, row=0, out=tmp_path / "why.html", class_names=names, white=255)
    page = show(tmp_path / "why.html", width)
    expect(page.locator("h1")).to_have_text(f"Why {HOSTILE}?")
    expect(page.locator(".path li")).to_have_count(len(decision.steps))
    assert page.evaluate("window.ran") is None
