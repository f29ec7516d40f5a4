"""The web page, in headless Chromium."""
import gzip

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from browser import Browser
from foreign import FILES
from harness import Store, wait_until
from known import DB, HOSTILE, WEB, T
from segments import Segment

TAG = HOSTILE[0]


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("browser")


@pytest.fixture(scope="module")
def browser(downloads):
    with Browser(downloads) as started:
        yield started


@pytest.fixture
def site(scratch, serve):
    """200 s, in the second half of which parse takes twice the time."""
    with Segment(scratch / "page.db") as segment:
        for at in range(0, 200, 10):
            window = segment.window(T + at, T + at + 10, (DB, {("main", TAG): 100}), (WEB, {
                ("main", "serve", "parse"): 400 if at >= 100 else 200, ("main", "serve", "write"): 50}))
            segment.counters(window, ("rapl_power", "watts", {"domain": "package-0"}, [(10, 20.0 + at)]))
    return serve(Store(scratch / "page.db"))


@pytest.fixture
def page(browser, site):
    browser.visit(site.address)
    browser.get_log("browser")
    return browser


def press(page, name, *keys):
    page[name].send_keys(*keys)
    page.settle()


def choose(page, name, value):
    Select(page[name]).select_by_value(value)
    page.settle()


def test_it_shows_the_store_and_a_name_like_a_tag_stays_text(page, site):
    assert page["title"].text.startswith("cpu: 90.00 s in 200.00 s") and page.current_url == site.root + "/"
    assert page.rows()[:2] == [["60.00 s", "66.7%", "60.00 s", "parse"], ["20.00 s", "22.2%", "20.00 s", TAG]]
    press(page, "search", "img")
    press(page, "graph", Keys.DOWN, Keys.DOWN, Keys.RIGHT)
    assert page["detail"].text.endswith(TAG) and page["matched"].text == "Matched 20.00 s (22.2%)"
    assert [row[-1] for row in page.rows()] == [TAG]
    assert page.execute_script("return document.images.length") == 0 and page.title.startswith("cpu")
    loaded = page.execute_script("return performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert loaded and all(name.startswith(site.root + "/api/v1/") for name in loaded) and page.get_log("browser") == []


def test_dragging_selects_a_time_and_counters_share_the_axis(page):
    page.drag(0.502, 0.748)
    assert page["title"].text.startswith("cpu: 27.50 s in 50.00 s")
    ActionChains(page).move_to_element_with_offset(page["chart"], 5, 0).perform()
    assert page["reading"].text.endswith("cpu 0.55 CPUs; rapl_power 120 watts")
    page["zoom"].click()
    page.settle()
    assert f"range={(T + 100) * 1000}-{(T + 150) * 1000}" in page.current_url
    page.back()
    wait_until(lambda: Select(page["range"]).first_selected_option.text == "Last 15 minutes")


def test_the_keyboard_selects_filters_and_inverts_and_the_address_holds_it_all(page):
    press(page, "chart", Keys.HOME, Keys.SHIFT, Keys.PAGE_DOWN, Keys.NULL, Keys.ENTER)
    press(page, "labels", 'comm="nginx"', Keys.ENTER)
    press(page, "invert", Keys.SPACE)
    press(page, "graph", Keys.DOWN, Keys.ENTER, "/")
    page.switch_to.active_element.send_keys("serve")

    def seen():
        press(page, "graph", Keys.DOWN)
        return [page[name].text for name in ("title", "matched")], page.rows(), page["reset"].is_enabled()
    before = seen()
    assert before[0][0].startswith("cpu, inverted: 5.00 s in 20.00 s")
    assert before[0][1] == "Matched 4.00 s (100.0% of the view)"
    page.visit(page.current_url)
    assert seen() == before and page["detail"].text.endswith("serve")


def test_labels_are_picked_from_lists_and_groups_become_frames(page):
    choose(page, "by", "service_name")
    press(page, "graph", Keys.DOWN)
    assert page["detail"].text == "Total 70.00 s (77.8%), self 0 (0.0%): web"
    choose(page, "label", "comm")
    wait_until(page["value"].is_enabled)
    choose(page, "value", "postgres")
    press(page, "add", Keys.ENTER)
    assert page["labels"].get_attribute("value") == 'comm="postgres"' and page["title"].text.startswith("cpu: 20.00 s")


def test_two_ranges_are_compared_and_downloaded(page, downloads):
    press(page, "compare", Keys.SPACE)
    assert page.rows()[0][:2] + page.rows()[0][3:] == ["200.0 ms", "+200.0 ms", "+100.0%", "parse"]
    assert page.rows()[1][3] == "noise"
    red, _, blue, _ = page.execute_script(
        "return [...document.querySelector('#graph canvas').getContext('2d').getImageData(400, 62, 1, 1).data]")
    assert red > blue + 50
    page["side-base"].click()
    page.drag(0.502, 0.998)
    assert page["title"].text.endswith("within noise")
    page["download"].click()
    wait_until((downloads / "cpu-diff.pb.gz").exists)
    assert b"pprof::base" in gzip.decompress((downloads / "cpu-diff.pb.gz").read_bytes())


def test_it_follows_the_colour_scheme(page):
    backgrounds = []
    for scheme in ("dark", "light"):
        page.prefer(scheme)
        backgrounds.append(page.execute_script("return getComputedStyle(document.body).backgroundColor"))
    assert backgrounds == ["rgb(22, 24, 28)", "rgb(255, 255, 255)"]


def test_a_fault_replaces_the_answer_and_a_missing_token_is_asked_for(page, site):
    press(page, "labels", "comm=nginx", Keys.ENTER)
    assert "bad selector" in page["error"].text and page.rows() == []
    page.execute_script("sessionStorage.clear()")
    page.visit(site.root)
    assert page["login"].is_displayed() and page.rows() == []
    press(page, "token", site.token, Keys.ENTER)
    assert not page["login"].is_displayed() and page.rows()[0][-1] == "parse"


def test_a_store_without_a_history_opens_on_its_latest_recording(browser, scratch, serve):
    (scratch / "store").mkdir()
    for number, name in enumerate(("first", "second")):
        with Segment(scratch / "store" / f"recording-{name}.db") as segment:
            segment.window(T + 9000 * number, T + 9000 * number + 5, ({**WEB, "recording": name}, {(name,): 500}),
                           recording=segment.recording(name))
    browser.visit(serve(Store(scratch / "store")).address)
    assert [row[-1] for row in browser.rows()] == ["second"]
    press(browser, "compare", Keys.SPACE)
    press(browser, "base", 'recording="first"', Keys.ENTER)
    assert {row[-1]: row[3] for row in browser.rows()} == {"first": "-100.0%", "second": "new"}


@pytest.mark.parametrize("name, kind, has_rate", [("callgrind", "Ir", False), ("chrome", "cpu", True)])
def test_the_page_opens_on_an_imported_files_default_type(browser, plain, serve, name, kind, has_rate):
    plain.load_text(FILES[name][0])
    site = serve(plain)
    browser.visit(site.address)
    assert browser.rows()[0][-1] == "café"
    assert browser.execute_script("return document.getElementById('type').value") == kind
    assert any(site.get("/api/v1/series", selector=plain.selector, step="1s")["collected_ns"]) == has_rate
