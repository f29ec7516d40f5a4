"""Selenium's commands for a headless Firefox. Debian has no geckodriver, so they go straight to its Marionette port."""
import json
import os
import socket
import subprocess

from selenium.common import exceptions

from harness import wait_until

COMMANDS = {
    "newSession": "NewSession", "get": "Navigate", "getCurrentUrl": "GetCurrentURL", "getTitle": "GetTitle",
    "goBack": "Back", "findElement": "FindElement", "findElements": "FindElements", "findChildElement": "FindElement",
    "findChildElements": "FindElements", "clickElement": "ElementClick", "clearElement": "ElementClear",
    "sendKeysToElement": "ElementSendKeys", "getElementText": "GetElementText", "getElementRect": "GetElementRect",
    "getElementTagName": "GetElementTagName", "getElementAttribute": "GetElementAttribute",
    "getElementProperty": "GetElementProperty", "isElementEnabled": "IsElementEnabled",
    "isElementSelected": "IsElementSelected", "w3cExecuteScript": "ExecuteScript", "actions": "PerformActions",
    "w3cGetActiveElement": "GetActiveElement", "setWindowRect": "SetWindowRect", "screenshot": "TakeScreenshot",
}
FAILURES = {"no such element": exceptions.NoSuchElementException,
            "stale element reference": exceptions.StaleElementReferenceException}

# It resolves no names, and so reaches nothing but the loopback address.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0,
               "browser.download.folderList": 2, "browser.download.alwaysOpenPanel": False, "fission.autostart": False,
               "dom.ipc.processCount": 1, "dom.ipc.processPrelaunch.enabled": False}


class Marionette:
    def __init__(self, directory):
        profile = directory / "firefox"
        profile.mkdir()
        preferences = {**PREFERENCES, "browser.download.dir": str(directory)}
        (profile / "user.js").write_text("".join(f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
                                                 for name, value in preferences.items()))
        self.process = subprocess.Popen(
            ["firefox-esr", "--headless", "--marionette", "--remote-allow-system-access", "--profile", profile],
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env={**os.environ, "HOME": str(profile)})
        port_file = profile / "MarionetteActivePort"
        port = wait_until(lambda: port_file.exists() and port_file.read_text(), 120)
        with socket.create_connection(("127.0.0.1", int(port))) as connection:
            self.stream = connection.makefile("rwb")
        self.receive()

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def call(self, name, parameters):
        message = json.dumps([0, 1, name, parameters]).encode()
        self.stream.write(b"%d:%b" % (len(message), message))
        self.stream.flush()
        _, _, failure, result = self.receive()
        if failure:
            raise FAILURES.get(failure["error"], exceptions.WebDriverException)(failure["message"])
        return result["value"] if isinstance(result, dict) and list(result) == ["value"] else result

    def execute(self, command, parameters):
        """What Selenium calls."""
        if command == "quit":
            return None
        if command.startswith("findChild"):
            parameters["element"] = parameters.pop("id")
        if command == "newSession":
            parameters = {}
        if command == "screenshot":
            parameters["full"] = False
        return {"value": self.call(f"WebDriver:{COMMANDS[command]}", parameters)}

    def run_in_browser(self, script, *arguments):
        """With the rights of the browser's own code."""
        self.call("Marionette:SetContext", {"value": "chrome"})
        try:
            return self.call("WebDriver:ExecuteScript", {"script": script, "args": arguments})
        finally:
            self.call("Marionette:SetContext", {"value": "content"})

    def close(self):
        self.stream.close()
        self.process.terminate()
        self.process.wait()
