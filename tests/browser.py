"""Opens the web page in a headless Chromium that can reach no network."""

import contextlib

OPTIONS = [
    "--headless=new",
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--window-size=1400,1500",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@contextlib.contextmanager
def chromium(chromedriver):
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    for option in OPTIONS:
        options.add_argument(option)
    browser = webdriver.Chrome(service=Service(str(chromedriver)), options=options)
    try:
        browser.set_script_timeout(120)
        yield browser
    finally:
        browser.quit()


def open_page(browser, path):
    """Leaves the page's timeline in `view`. Returns the milliseconds until it was first drawn."""
    browser.get(f"file://{path}")
    result = browser.execute_async_script("""
        const done = arguments[0];
        started.then((timeline) => {
            window.view = timeline;
            done(performance.getEntriesByName("ready")[0].startTime);
        }, (error) => done(error.stack));""")
    assert not isinstance(result, str), result
    return result
