import shutil

import pytest
from selenium import webdriver


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # No name resolves, so the page passes only if it needs no network.
    for flag in [
        "headless",
        "no-sandbox",
        "disable-dev-shm-usage",
        "disable-gpu",
        "no-proxy-server",
        "window-size=1280,900",
        "disable-background-networking",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "use-fake-device-for-media-stream",
        "use-fake-ui-for-media-stream",
    ]:
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "localhost,127.0.0.1")
        with webdriver.Chrome(options, service) as driver:
            yield driver
