"""Headless Chromium and Firefox, for the pages."""
import os

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.file_detector import UselessFileDetector
from selenium.webdriver.support.select import Select

from firefox import Marionette
from harness import wait_until

FLAGS = ["--headless=new", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--no-proxy-server",
         "--disable-background-networking", "--disable-component-update",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
LAPTOP, PHONE = (1280, 800), (390, 844)

# The chart's labels take this many pixels at its left.
GUTTER = 70


class Page:
    """What both browsers do."""

    def __getitem__(self, name):
        return self.find_element(By.ID, name)

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def settle(self):
        """A script first lets the page handle what has just been done."""
        wait_until(lambda: self.execute_script("""return new Promise(setTimeout).then(
            () => ['panes', 'beside'].every((id) => document.getElementById(id).ariaBusy !== 'true'))"""), 60)

    def visit(self, address):
        self.get("about:blank")
        self.get(address)
        self.settle()

    def click(self, target):
        (self[target] if isinstance(target, str) else target).click()
        self.settle()

    def press(self, name, *keys):
        self[name].send_keys(*keys)
        self.settle()

    def retype(self, name, *keys):
        self[name].send_keys(webdriver.Keys.CONTROL, "a")
        self.press(name, *keys)

    def choose(self, name, value):
        Select(self[name]).select_by_value(value)
        self.settle()

    def value(self, name):
        return self[name].get_property("value")

    def rows(self, holder="functions"):
        return self.execute_script("return [...document.querySelectorAll(`#${arguments[0]} tbody tr`)]"
                                   ".map((row) => [...row.cells].map((cell) => cell.textContent))", holder)

    def point(self, name, x, y):
        """Begins a chain of actions there, in pixels from the element's top left corner."""
        left, top = self.execute_script("arguments[0].scrollIntoView({block: 'nearest'});"
                                        "const box = arguments[0].getBoundingClientRect(); return [box.x, box.y]",
                                        self[name])
        chain = webdriver.ActionChains(self, duration=0)
        chain.w3c_actions.pointer_action.move_to_location(round(left + x), round(top + y))
        return chain

    def drag(self, start, end):
        """Over the chart, between two shares of its time."""
        width = self["chart"].size["width"] - GUTTER
        self.point("chart", GUTTER + start * width, 40).click_and_hold() \
            .move_by_offset(round((end - start) * width), 0).release().perform()
        self.settle()


class Chromium(Page, webdriver.Chrome):
    def __init__(self, directory):
        options = webdriver.ChromeOptions()
        options.ignore_local_proxy_environment_variables()
        for flag in FLAGS + [f"--user-data-dir={directory}/browser"] + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(directory)})
        super().__init__(service=Service("/usr/bin/chromedriver"), options=options)
        self.resize(*LAPTOP)

    def resize(self, width, height):
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                             {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def prefer(self, scheme):
        self.execute_cdp_cmd("Emulation.setEmulatedMedia",
                             {"features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def take_errors(self):
        return [entry["message"] for entry in self.get_log("browser") if entry["source"] in ("javascript", "security")]


class Firefox(Page, webdriver.Remote):
    def __init__(self, directory):
        self.marionette = Marionette(directory)
        super().__init__(self.marionette, options=webdriver.FirefoxOptions(), file_detector=UselessFileDetector())
        self.resize(*LAPTOP)

    def resize(self, width, height):
        """Its window is at least 450 pixels wide."""
        self.set_window_rect(width=width, height=height + self.execute_script("return outerHeight - innerHeight"))

    def prefer(self, scheme):
        self.marionette.run_in_browser(
            "Services.prefs.setIntPref('layout.css.prefers-color-scheme.content-override', arguments[0])",
            ["dark", "light"].index(scheme))
        wait_until(lambda: self.execute_script(f"return matchMedia('(prefers-color-scheme: {scheme})').matches"))

    def take_errors(self):
        return self.marionette.run_in_browser("""
            const all = Services.console.getMessageArray().filter((entry) => entry instanceof Ci.nsIScriptError);
            Services.console.reset();
            return all.filter(({flags, sourceName}) => !flags && /^(http:..127|file:)/.test(sourceName))
                .map((entry) => entry.errorMessage);""")
