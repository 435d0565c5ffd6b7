"""Drives the pages of `view` and `fix --report` in Chromium."""

import itertools
import shutil

import pytest
from onnx import helper
from playwright.sync_api import expect, sync_playwright
from viewing import HOSTILE, chain, hostile_model, model_of
from written import parse

pytestmark = pytest.mark.browser

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page logs anything, or asks for anything else."""
    page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))

    def visit(path):
        page.goto(path.as_uri())
        assert requests.pop(0) == path.as_uri()
        return page

    yield visit
    page.close()
    assert (complaints, requests) == ([], [])


def layered_model():
    """Too large to open unfolded. A Relu of layer 7 has an attribute that it does not take."""
    parts = ["attn/q/Relu", "attn/q/Relu_1", "attn/Relu", "mlp/Relu", "mlp/Relu_1"]
    model = chain([f"/layer.{layer}/{part}" for layer in range(20) for part in parts])
    model.graph.node[36].attribute.append(helper.make_attribute("slope", 0.25))
    return model


def item(page, title):
    """The box of the first item with this title."""
    return page.locator(f'.item:has(> .title:text-is("{title}"))').first


def search(page, words):
    page.keyboard.press("/")
    page.keyboard.type(words)
    page.keyboard.press("Enter")


def test_a_group_unfolds_in_place_and_folds_again(onnxsmith, visit):
    page = visit(onnxsmith.view(layered_model()))
    expect(page.locator(".item")).to_have_count(22)
    top = item(page, "layer.1").locator("> .box").last.bounding_box()["y"]
    item(page, "layer.1").locator("> .toggle").click()
    assert page.locator(".open > .box").bounding_box()["y"] == pytest.approx(top, abs=1)
    item(page, "mlp").dblclick()
    expect(page.locator(".node")).to_have_count(2)
    page.locator(".open > .toggle").last.click()
    expect(page.locator(".item")).to_have_count(22)


def test_search_goes_to_a_node_by_its_name_or_its_tensor(onnxsmith, visit):
    page = visit(onnxsmith.view(layered_model()))
    for words, name in [
        ("LAYER.18 mlp/relu_1", "/layer.18/mlp/Relu_1"),
        ("t3", "/layer.0/attn/Relu"),
    ]:
        search(page, words)
        expect(page.locator("#details > code")).to_have_text(name)
        expect(page.locator(".node.selected")).to_be_in_viewport(ratio=1)
    expect(page.locator("#details")).to_contain_text("float[2,3]")
    page.locator("#details").get_by_role("button", name="t2").click()
    expect(page.locator("#details > code")).to_have_text("/layer.0/attn/q/Relu_1")
    search(page, "no such thing")
    expect(page.locator("#matches")).to_have_text("Nothing matches")


def test_a_finding_leads_to_its_node(onnxsmith, visit):
    page = visit(onnxsmith.view(layered_model()))
    expect(item(page, "layer.7").locator(".alert")).to_have_count(1)
    page.locator("#findings li > button").click()
    expect(page.locator(".node.selected:has(.alert)")).to_be_in_viewport(ratio=1)
    expect(page.locator("#details > code")).to_have_text("/layer.7/attn/q/Relu_1")
    expect(page.locator("#details")).to_contain_text("slope0.25")


def test_the_keyboard_does_without_a_mouse(onnxsmith, visit):
    page = visit(onnxsmith.view(layered_model()))
    for key, title in [
        ("ArrowDown", "x"),
        ("ArrowDown", "layer.0"),
        ("Enter", "layer.0"),
        ("ArrowDown", "attn"),
        ("ArrowDown", "mlp"),
        ("Backspace", "layer.0"),
        ("ArrowDown", "layer.1"),
        ("ArrowUp", "layer.0"),
        ("n", "Relu"),
    ]:
        page.keyboard.press(key)
        expect(page.locator("#details h2")).to_have_text(title)
    page.keyboard.press("Escape")
    expect(page.locator("#details")).to_be_hidden()
    expect(item(page, "y")).not_to_be_in_viewport()
    page.keyboard.press("0")
    expect(item(page, "y")).to_be_in_viewport()


def test_dragging_pans_and_the_wheel_zooms_about_the_pointer(onnxsmith, visit):
    page = visit(onnxsmith.view(layered_model()))
    box = item(page, "x").locator("> .box")
    before = box.bounding_box()
    page.mouse.move(before["x"] + 30, before["y"] + 10)
    page.mouse.down()
    page.mouse.move(before["x"] + 130, before["y"] + 60)
    page.mouse.up()
    moved = box.bounding_box()
    assert (moved["x"] - before["x"], moved["y"] - before["y"]) == pytest.approx((100, 50), abs=1)
    expect(page.locator("#details")).to_be_hidden()
    page.mouse.move(moved["x"], moved["y"])
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    zoomed = box.bounding_box()
    assert zoomed["width"] > 1.2 * moved["width"]
    assert (zoomed["x"], zoomed["y"]) == pytest.approx((moved["x"], moved["y"]), abs=1)


def test_the_theme_follows_the_system_until_it_is_switched(onnxsmith, visit):
    page = visit(onnxsmith.view(chain(["relu"])))
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.keyboard.press("t")
    assert page.evaluate(background) == light


def test_unfolded_groups_make_room_for_each_other(onnxsmith, visit):
    """Three wide modules are abreast, and a cycle leads back to them."""
    names = [f"/{module}/{branch}" for module in "abc" for branch in range(4)]
    nodes = [helper.make_node("Add", ["x", "y"], [name], name) for name in names]
    page = visit(onnxsmith.view(model_of([*nodes, helper.make_node("Sum", names, ["y"])])))
    page.get_by_role("button", name="Unfold all").click()
    boxes = [box.bounding_box() for box in page.locator(".node > .box").all()]
    assert len(boxes) == 13
    for a, b in itertools.combinations(boxes, 2):
        assert any(
            a[start] + a[size] < b[start] or b[start] + b[size] < a[start]
            for start, size in [("x", "width"), ("y", "height")]
        )
    assert page.locator(".loose").count() > 0


def test_hostile_names_stay_text(onnxsmith, visit):
    page = visit(onnxsmith.view(hostile_model()))
    page.get_by_role("button", name="Unfold all").click()
    for name in HOSTILE[:3]:
        search(page, f"{name}/1")
        expect(page.locator("#details > code")).to_have_text(f"{name}/1")
        page.keyboard.press("n")
    expect(page.locator("script")).to_have_count(2)
    expect(page.locator("img")).to_have_count(0)
    assert page.title() == "model.onnx"
    picture = visit(onnxsmith.view(hostile_model(), name="model.svg"))
    assert (picture.title(), picture.locator("script, img").count()) == ("model.onnx", 0)


def test_the_policy_lets_nothing_be_loaded(onnxsmith, browser):
    page = browser.new_page(offline=True)
    page.goto(onnxsmith.view(chain(["relu"])).as_uri())
    # Without a policy, this would succeed.
    assert page.evaluate("fetch('data:,text').then(() => 'loaded', () => 'refused')") == "refused"
    page.close()


def test_a_report_shows_each_change_on_both_sides(onnxsmith, visit):
    model = parse("""g (float[2] x) => (float[2] y) {
        a = HardSwish (x) b = Tanh (a) y = Mish (b) }""", opset=18)  # fmt: skip
    report = onnxsmith.scratch / "report.html"
    onnxsmith.fix_with_report(model, "--opset", 11, "--report", report)
    page = visit(report)
    expect(page.locator("#verification.sound")).to_contain_text("verified on")
    before, after = (stage.locator(".marked > .title") for stage in page.locator(".stage").all())
    for operator, parts in [("Mish", "Softplus Tanh Mul"), ("HardSwish", "HardSigmoid Mul")]:
        page.locator("#findings li > button", has_text=operator).click()
        expect(before).to_have_text([operator])
        expect(after).to_have_text(parts.split())
        expect(after.last).to_be_in_viewport()
    page.select_option("#colouring", "Operator")
    expect(page.locator(".badge")).to_have_count(0)
