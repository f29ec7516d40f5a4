"""Headless Chromium, for the pages."""
import os

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness import wait_until

FLAGS = ["--headless=new", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--no-proxy-server",
         "--disable-background-networking", "--disable-component-update", "--window-size=1440,1000",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class Browser(webdriver.Chrome):
    def __init__(self, directory):
        options = webdriver.ChromeOptions()
        options.ignore_local_proxy_environment_variables()
        for flag in FLAGS + [f"--user-data-dir={directory}/browser"] + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(directory)})
        super().__init__(service=Service("/usr/bin/chromedriver"), options=options)

    def __getitem__(self, name):
        return self.find_element(By.ID, name)

    def settle(self):
        wait_until(lambda: self["panes"].get_attribute("aria-busy") == "false")

    def visit(self, address):
        self.get("about:blank")
        self.get(address)
        self.settle()

    def prefer(self, scheme):
        self.execute_cdp_cmd("Emulation.setEmulatedMedia",
                             {"features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def rows(self):
        return self.execute_script("return [...document.querySelectorAll('tbody tr')]"
                                   ".map((row) => [...row.cells].map((cell) => cell.textContent))")

    def drag(self, start, end):
        """Over the chart, between two shares of its width."""
        width = self["chart"].size["width"]
        webdriver.ActionChains(self, duration=0).move_to_element_with_offset(self["chart"], (start - 0.5) * width, 0) \
            .click_and_hold().move_by_offset((end - start) * width, 0).release().perform()
        self.settle()
