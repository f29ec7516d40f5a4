"""The web page and the html format, in headless Chromium and Firefox."""
import gzip
import json
import random
import re

import pytest
from selenium.webdriver import Keys

from browser import GUTTER, LAPTOP, PHONE, Chromium, Firefox
from foreign import FILES
from harness import Store, free_port, needs_root, wait_until
from known import DB, HOSTILE, WEB, T
from planted import END, INCIDENTS, write_planted
from segments import Segment
from web import Site

TAG = HOSTILE[0]
ROW_HEIGHT = 20
LONG_NAME = "app::orders::Repository::find_all"


@pytest.fixture(scope="module", params=[Chromium, Firefox], ids=["chromium", "firefox"])
def started(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("browser")
    browser = request.param(directory)
    browser.downloads = directory
    yield browser
    browser.quit()
    if request.param is Firefox:
        browser.marionette.close()


@pytest.fixture
def browser(started):
    started.take_errors()
    yield started
    errors = started.take_errors()
    started.get("about:blank")
    assert errors == []


@pytest.fixture
def site(scratch, serve):
    """200 s. In the second half parse takes twice the time, and from 155 s to 165 s there is a spike."""
    with Segment(scratch / "page.db") as segment:
        for at in range(0, 200, 10):
            spike = {("main", "serve", LONG_NAME): 300} if at in (150, 160) else {}
            window = segment.window(T + at, T + at + 10, (DB, {("main", TAG): 100}), (WEB, {
                ("main", "serve", "parse#3"): 400 if at >= 100 else 200, ("main", "serve", "write"): 50, **spike}))
            segment.counters(window, *(("rapl_power", "watts", {"domain": f"package-{number}"},
                                        [(10, 20.0 + at * number)]) for number in range(2)))
    site = serve(Store(scratch / "page.db"))
    site.store = Store(scratch / "page.db")
    return site


@pytest.fixture
def page(browser, site):
    browser.visit(site.address + "#view=flame")
    return browser


def download(page, name):
    path = page.downloads / name
    path.unlink(missing_ok=True)
    page["download"].click()
    content = wait_until(lambda: path.exists() and path.read_bytes())
    path.unlink()
    return content


def colour_at(page, share, depth):
    return page.execute_script("const canvas = document.querySelector('#graph canvas');"
                               "return [...canvas.getContext('2d').getImageData(canvas.width * arguments[0],"
                               " arguments[1], 1, 1).data]", share, depth * ROW_HEIGHT + 1)


def point_at_frame(page, share, depth):
    return page.point("graph", share * page["graph"].get_property("clientWidth"), (depth + 0.5) * ROW_HEIGHT)


def click_row(page, holder, text):
    rows = [row[0] for row in page.rows(holder)]
    page.click(page.all(f"#{holder} tbody tr td:first-child")[rows.index(text)])


def seconds_in(address, name):
    return [int(ms) // 1000 - T for ms in re.search(rf"[#&]{name}=(\d+)-(\d+)", address).groups()]


def test_it_shows_the_store_and_a_name_like_a_tag_stays_text(page, site):
    assert page["title"].text.startswith("cpu: 96.00 s in 200.00 s") and page.current_url == site.root + "/#view=flame"
    assert page.rows()[:2] == [["parse", "60.00 s", "62.5%", "60.00 s"], [TAG, "20.00 s", "20.8%", "20.00 s"]]
    page.press("search", "img")
    page.press("graph", Keys.DOWN, Keys.DOWN, Keys.RIGHT)
    assert page["detail"].text.endswith(TAG) and page["matched"].text == "Matched 20.00 s (20.8%)"
    click_row(page, "functions", TAG)
    assert page["function-name"].text == TAG
    assert page.execute_script("return document.images.length") == 0 and page.title.startswith("profd")
    loaded = page.execute_script("return performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert loaded and all(name.startswith(site.root + "/api/v1/") for name in loaded)


def test_a_selection_snaps_to_windows_and_its_spike_is_red_against_the_time_before(page, site):
    page.drag(0.775, 0.825)
    page.click("compare")
    assert [seconds_in(page.current_url, name) for name in ("selected", "baseSelected")] == [[150, 170], [0, 150]]
    assert page.rows()[0] == [LONG_NAME, "+300.0 ms", "new"] and [TAG, "0", "+0.0%, noise"] in page.rows()
    colours = [colour_at(page, share / 20, 3) for share in range(20)]
    assert any(red > blue + 80 for red, _, blue, _ in colours)
    name = page.all("#functions tbody td span")[0]
    assert name.get_property("scrollHeight") <= name.get_property("clientHeight") + 1, "the name is cut off"
    assert b"pprof::base" in gzip.decompress(download(page, "cpu-diff.pb.gz"))


def test_a_drag_inside_one_bar_has_a_base_from_before_that_bar(page):
    page.drag(0.765, 0.785)
    page.click("compare")
    assert seconds_in(page.current_url, "baseSelected") == [0, 150] and page.rows()[0][::2] == [LONG_NAME, "new"]
    page.click("side-base")
    page.drag(0.81, 0.84)
    assert page["title"].text.endswith("within noise")


def test_a_link_to_a_comparison_shows_the_same_when_the_history_has_moved_on(browser, scratch, serve):
    (scratch / "store").mkdir()

    def write(number, start):
        with Segment(scratch / f"store/history-2026-12-25-{number}.db") as segment:
            for at in range(start, start + 100, 10):
                segment.window(T + at, T + at + 10, (WEB, {("main", "spike" if at == 80 else "calm"): 500}))
    write(1, 0)
    browser.visit(serve(Store(scratch / "store")).address + "#view=flame")
    browser.drag(0.82, 0.88)
    browser.click("compare")
    link, before = browser.current_url, (browser["title"].text, browser.rows())
    write(2, 20000)
    browser.visit(link)
    assert (browser["title"].text, browser.rows()) == before and ["spike", "+500.0 ms", "new"] in before[1]


def test_imported_files_are_compared_as_the_command_does(browser, plain, serve):
    for name, text in ("old", "main;grow 100\nmain;same 500\n"), ("new", "main;grow 900\nmain;same 500\n"):
        plain.ctl("import", "--name", name, "-", input=text)
    browser.visit(serve(plain).address)
    browser.click("compare")
    browser.press("base", 'recording="old"', Keys.ENTER)
    row = plain.table("diff", '{recording="new"}', "--base", '{recording="old"}')["functions"][0]
    assert (row["function"], row["change_count_per_run"]) == ("grow", 800)
    assert browser.rows()[0] == ["grow", "+800", "+800.0%"]


def test_another_recording_has_its_own_type_and_no_filter(browser, scratch, serve):
    (scratch / "store").mkdir()
    for number, name in enumerate(("first", "second")):
        with Segment(scratch / "store" / f"recording-{name}.db") as segment:
            labels = {"comm": name, "recording": name}
            window = segment.window(T + 9000 * number, T + 9000 * number + 5, (labels, {(name,): 500}),
                                    recording=segment.recording(name))
            if number:
                segment.scheduler(window, "cpu,wakeups", ("wakeups", labels, {("woken",): 7}))
    browser.visit(serve(Store(scratch / "store")).address)
    assert [row[0] for row in browser.rows()] == ["second"]
    browser.choose("type", "wakeups")
    browser.press("labels", Keys.END, ',comm="second"', Keys.ENTER)
    assert [row[0] for row in browser.rows()] == ["woken"]
    browser.choose("source", 'recording="first"')
    assert [row[0] for row in browser.rows()] == ["first"]
    assert (browser.value("type"), browser.value("labels")) == ("cpu", 'recording="first"')


@pytest.mark.parametrize("name, kind, has_rate", [("callgrind", "Ir", False), ("chrome", "cpu", True)])
def test_the_page_opens_on_an_imported_files_default_type(browser, plain, serve, name, kind, has_rate):
    plain.load_text(FILES[name][0])
    site = serve(plain)
    browser.visit(site.address)
    assert browser.rows()[0][0] == "café" and browser.value("type") == kind
    assert any(site.get("/api/v1/series", selector=plain.selector, step="1s")["collected_ns"]) == has_rate


@needs_root
@pytest.mark.parametrize("way", ["web", "http"])
def test_it_says_when_profd_is_gone_or_hung_and_recovers(browser, start_daemon, shell, named, serve, way):
    flags = "--pid", shell.pid, "--window", "500ms", "--sources", "cpu"
    if way == "http":
        flags += "--http", f"127.0.0.1:{free_port()}", "--http-auth", "off"
    daemon = start_daemon(*flags)
    shell.run(f"{named('before')} 0.2; sleep 1.1")
    site = serve(daemon) if way == "web" else Site(daemon.ctl("web").stdout.strip())
    browser.visit(site.address + "#view=flame")
    assert browser.rows()[0][0] == "before" and not browser["health"].is_displayed()

    daemon.stop()
    wait_until(browser["health"].is_displayed)
    daemon = start_daemon(*flags)
    wait_until(lambda: not browser["health"].is_displayed())
    browser.settle()
    browser.click("live")
    shell.run(f"{named('after')} 0.4")
    wait_until(lambda: browser.rows() and browser.rows()[0][0] == "after")
    if way == "http":
        daemon.pause()
        wait_until(browser["health"].is_displayed)
        daemon.resume()
        wait_until(lambda: not browser["health"].is_displayed())


def test_a_download_is_what_is_on_the_screen(page):
    page.choose("format", "folded")
    page.drag(0.02, 0.08)
    point_at_frame(page, 0.1, 2).click().perform()
    page.settle()
    assert [row[0] for row in page.rows()] == ["parse", "write", "main", "serve"], "the table follows the zoom"
    assert download(page, "cpu.folded") == b"main;serve;parse 4000000000\nmain;serve;write 1000000000\n"
    page.back()
    wait_until(lambda: len(page.rows()) == 5 and not page["reset"].is_enabled())
    page.press("labels", "comm=nginx", Keys.ENTER)
    assert "bad selector" in page["error"].text and page.rows() == [] and not page["download"].is_enabled()


def test_the_top_row_of_a_large_profile_matches_its_share(browser, scratch, serve):
    draw = random.Random(1)
    stacks = {("main", *(f"f{draw.randrange(3 + depth ** 3)}" for depth in range(13)), leaf): 1
              for leaf in ["hot"] * 5100 + ["cold"] * 900}
    with Segment(scratch / "wide.db") as segment:
        segment.window(T, T + 10, (WEB, stacks))
    browser.visit(serve(Store(scratch / "wide.db")).address + "#view=flame")
    assert "narrow frames" in browser["quality"].text and "--" not in browser["quality"].text
    click_row(browser, "functions", "hot")
    assert browser["matched"].text == "Matched 51.00 s (85.0%)"
    point_at_frame(browser, 0.1, 2).click().perform()
    browser.settle()
    browser.retype("search", "main")
    assert browser["matched"].text.endswith("(100.0% of the view)")


def test_labels_are_pasted_or_picked_and_groups_become_frames(page):
    page.press("labels", 'cpu{comm="postgres"}', Keys.ENTER)
    assert page["title"].text.startswith("cpu: 20.00 s")
    page.choose("label", "comm")
    wait_until(page["value"].is_displayed)
    page.choose("value", "nginx")
    assert page.value("labels") == 'comm=~"postgres|nginx"' and page["title"].text.startswith("cpu: 96.00 s")
    page.choose("by", "service_name")
    page.press("graph", Keys.DOWN)
    assert page["detail"].text == "Total 76.00 s (79.2%), self 0 (0.0%): web"


def test_times_are_typed_zoomed_to_and_out_of(page):
    hours = page.execute_script("return new Date(arguments[0]).getTimezoneOffset()", T * 1000)
    minute = (3 * 60 + 13 - hours) % 1440
    page.retype("from", f"{minute // 60}:{minute % 60:02}", Keys.ENTER)
    page.retype("to", "+30s", Keys.ENTER)
    assert seconds_in(page.current_url, "range") == [60, 90] and " in 30.00 s" in page["title"].text
    page.click("zoom-out")
    assert seconds_in(page.current_url, "range") == [30, 120]
    page.drag(0.02, 0.2)
    page.click("zoom")
    assert seconds_in(page.current_url, "range") == [30, 50]
    page.retype("to", "soon", Keys.ENTER)
    assert '"soon" is no time' in page["error"].text


def test_a_counters_lines_have_their_own_colours_and_a_legend(page):
    page.all("#counter-menu summary")[0].click()
    page.click(page.all("#counters input")[0])
    legend = dict(page.execute_script("return [...document.querySelectorAll('#chart-legend .swatch')]"
                                      ".map((entry) => [entry.textContent, entry.firstChild.style.background])"))
    assert legend["package-0"] != legend["package-1"]
    page.point("chart", GUTTER + 0.52 * (page["chart"].size["width"] - GUTTER), 40).perform()
    assert page["reading"].text.endswith("CPU 0.55 CPUs; rapl_power up to 120 watts")


def test_a_function_is_pointed_at_stepped_to_focused_on_and_hidden(page):
    point_at_frame(page, 0.1, 3).perform()
    assert page["frame-tip"].text.splitlines() == [
        "parse", "Total 60.00 s (62.5%), self 60.00 s (62.5%)", "Application"]
    page.press("search", "parse|write", Keys.ENTER, Keys.ENTER)
    assert page["position"].text == "2 of 2" and page["detail"].text.endswith("write")
    click_row(page, "functions", "parse")
    assert page.rows("lines") == [["app.c:3", "60.00 s", "100.0%"]]
    assert page.rows("callers") == [["serve", "60.00 s", "100.0%"]]
    page.click("copy")
    assert page["detail"].text == "Copied parse"
    click_row(page, "callers", "serve")
    assert [row[0] for row in page.rows("callees")] == ["parse", "write", LONG_NAME]
    page.click("focus")
    assert page["title"].text.startswith("cpu: 76.00 s")
    page.click("hide")
    assert "serve" not in [row[0] for row in page.rows()] and page["title"].text.startswith("cpu: 76.00 s")


def test_the_keyboard_selects_filters_and_inverts_and_the_address_holds_it_all(page):
    page.press("chart", Keys.HOME, Keys.SHIFT, Keys.RIGHT, Keys.NULL, Keys.ENTER)
    page.press("labels", 'comm="nginx"', Keys.ENTER)
    page.press("invert", Keys.SPACE)
    page.press("graph", Keys.DOWN, Keys.ENTER, "/")
    page.switch_to.active_element.send_keys("serve")
    page.settle()

    def seen():
        page.press("graph", Keys.DOWN)
        return [page[name].text for name in ("title", "matched")], page.rows(), page["reset"].is_enabled()
    before = seen()
    assert before[0][0].startswith("cpu, inverted: 5.00 s in 20.00 s")
    assert before[0][1] == "Matched 4.00 s (100.0% of the view)"
    page.visit(page.current_url)
    assert seen() == before and page["detail"].text.endswith("serve")


def test_a_missing_or_wrong_token_is_asked_for(page, site):
    page.execute_script("sessionStorage.clear()")
    page.visit(site.root + "/#view=flame")
    assert page["login"].is_displayed() and page.rows() == []
    page.press("token", "пароль", Keys.ENTER)
    assert page["error"].text == "The token is missing or wrong." and not page["health"].is_displayed()
    page.retype("token", site.token, Keys.ENTER)
    assert not page["login"].is_displayed() and page.rows()[0][0] == "parse"


def test_a_side_without_data_is_not_found_and_the_page_says_why(page, site):
    sides = {"since": T, "until": T + 100, "base_since": T - 900, "base_until": T - 800}
    assert site.get("/api/v1/diff", 404, **sides)["code"] == "not_found"
    page.visit(f"{site.root}/#view=flame&compare=1&selected={T}000-{T + 100}000&baseSelected={T - 900}000-{T - 800}000")
    assert "base" in page["error"].text and page.rows() == []


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return Store(write_planted(tmp_path_factory.mktemp("planted") / "planted.db"))


def test_each_kind_of_incident_is_two_steps_from_its_function(browser, planted, serve):
    browser.visit(serve(planted).address)
    first_screen = browser.current_url
    for incident in INCIDENTS:
        browser.get(first_screen + "#view=overview")
        browser.settle()
        browser.drag(*((incident.start + offset - T) / (END - T) for offset in (-5, 35)))
        times = [T + seconds for seconds in seconds_in(browser.current_url, "selected")]
        [finding] = planted.table("explain", "--since", times[0], "--until", times[1])["findings"]
        [card] = browser.all(".finding")
        assert card.text.splitlines()[-1 - len(finding["details"]):] == [finding["headline"], *finding["details"]]
        browser.click(card)
        assert browser["function-name"].text == incident.function
        times = [T + seconds for seconds in seconds_in(browser.current_url, "selected")]
        command = planted.ctl("query", finding["selector"], "--frames", "app",
                              "--since", times[0] + 0.5, "--until", times[1])
        row = next(row for row in browser.rows() if row[0] == incident.function)
        assert re.search(rf"{row[1]} +{row[2]} +{row[3]} .* {incident.function}\n", command.stdout), row


def test_the_overview_and_the_reports_have_the_commands_figures_and_lead_to_stacks(browser, planted, serve):
    browser.visit(serve(planted).address)
    totals = planted.query("--by", "service_name").groups()
    services = {row[0]: row for row in browser.rows("services")}
    assert {name: row[1] for name, row in services.items()} == \
        {name: f"{total:.2f} s" for (name,), total in totals.items()}
    assert (services["shop"][-1], services["sessions"][-1]) == ("deploy", "OOM kill")
    assert "crash ×27" in services["mail"][-1]
    click_row(browser, "services", "backup")
    assert browser.rows()[0][0] == "deflate"
    browser.click("unfilter")

    browser.click("view-waits")
    first = planted.table("report", "waits")["rows"][0]
    assert browser.rows("report")[0][:4] == [first["service_name"], first["reason"], first["function"],
                                             f"{first['wait_ns'] / 1e9:.2f} s"]
    browser.all("#report th button")[0].click()
    assert browser.rows("report")[0][0] == "builder"
    click_row(browser, "report", "ledger")
    assert browser["function-name"].text == "write_journal"
    browser.click("unfilter")
    for view, text in (("wakeups", "feed"), ("memory", "remember_session"), ("processes", "SIGSEGV"),
                       ("gpu", "0000:a1:00.0")):
        browser.click(f"view-{view}")
        assert text in json.dumps(browser.rows("report")), view


def test_every_view_fits_a_phone_and_follows_the_colour_scheme(browser, planted, serve):
    site, backgrounds = serve(planted), []
    browser.resize(*PHONE)
    try:
        for view in ("overview", "flame", "waits"):
            browser.visit(f"{site.address}#view={view}")
            assert browser.execute_script("const root = document.documentElement;"
                                          "return root.scrollWidth <= root.clientWidth")
    finally:
        browser.resize(*LAPTOP)
    for scheme in ("dark", "light"):
        browser.prefer(scheme)
        backgrounds.append(browser.execute_script("return getComputedStyle(document.body).backgroundColor"))
    assert backgrounds == ["rgb(17, 19, 22)", "rgb(245, 246, 248)"]


def test_the_html_format_resets_on_escape_and_shows_its_footer_on_a_phone(browser, site, scratch):
    site.store.ctl("query", "-o", scratch / "flame.html")
    browser.resize(*PHONE)
    try:
        browser.get(f"file://{scratch}/flame.html")
        point_at_frame(browser, 0.1, 2).click().perform()
        assert browser["reset"].is_enabled()
        browser["search"].send_keys("parse", Keys.ESCAPE)
        assert not browser["reset"].is_enabled()
        assert browser.execute_script("const footer = document.querySelector('footer'), detail = footer.firstChild;"
                                      "return footer.getBoundingClientRect().bottom <= innerHeight &&"
                                      " detail.scrollWidth <= detail.clientWidth &&"
                                      " detail.scrollHeight <= detail.clientHeight")
    finally:
        browser.resize(*LAPTOP)
