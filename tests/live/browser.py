"""Label Studio's own pages, in Chromium."""

import os
import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def browser_page(**options):
    with sync_playwright() as playwright:
        chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1280, "height": 640}, **options)
        page.set_default_timeout(60_000)
        yield page


def served_by(page, click, parse=True):
    with page.expect_response(lambda response: "id=next_task" in response.url) as reply:
        click()
    return reply.value.json() if parse else None


def log_in(page, address, email, password):
    page.goto(address)
    page.fill("input[name=email]", email)
    page.fill("input[name=password]", password)
    page.click("button[type=submit]")
    page.wait_for_url(lambda url: "/login" not in url, wait_until="commit")


def start_labelling(page, address, *login):
    """Click Label All Tasks, and return the task."""
    if login:
        log_in(page, address, *login)
    else:
        page.goto(address)
    return served_by(page, page.get_by_role("button", name=re.compile("Label All Tasks", re.IGNORECASE)).click)


def submit_button(page):
    return page.locator("button[name=submit]")
