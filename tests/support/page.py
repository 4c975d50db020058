"""The server's page, in a browser."""

from support.server import wait_until


class Page:
    def __init__(self, browser, url):
        self.browser = browser
        self.script = browser.execute_script
        browser.get_log("browser")
        browser.get(url)

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def wait_for(self, name, words):
        wait_until(lambda: words in self[name].text)

    def show(self, photo):
        self["file"].send_keys(str(photo))
        wait_until(lambda: self["count"].text)

    def slide(self, value):
        self.script(
            "const [slider, value] = arguments; slider.value = value;"
            "for (const name of ['input', 'change']) slider.dispatchEvent(new Event(name));",
            self["threshold"],
            value,
        )

    def boxes(self):
        """Each one's label and corners as drawn, in pixels of the photo, best first."""
        return self.script(
            """const canvas = document.getElementById('canvas');
            const all = canvas.getBoundingClientRect();
            return [...document.querySelectorAll('.box')].reverse().map((box) => {
              const {left, top, right, bottom} = box.getBoundingClientRect();
              const corners = [left - all.left, top - all.top, right - all.left, bottom - all.top];
              return [box.textContent, corners.map((at) => at * canvas.width / all.width)];
            });"""
        )

    def code(self, language):
        self.browser.find_element("xpath", f"//button[.='{language}']").click()
        return self["code"].text
