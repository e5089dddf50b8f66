"""Browsers, a finger, and a reverse proxy, for the page's tests.

| variable | makes the tests run |
|---|---|
| `PAGE_BROWSER=firefox` | in the Firefox on the PATH, and not in Chromium |
| `PAGE_PROXY=1` | as a guest, through nginx with TLS, under a prefix |
| `PAGE_LARGE=1` | on a catalog large enough for the approximate index |
"""

import os
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from support.processes import free_port, started

BROWSER = os.environ.get("PAGE_BROWSER", "chromium")
IS_PROXIED = bool(os.environ.get("PAGE_PROXY"))
IS_LARGE = bool(os.environ.get("PAGE_LARGE"))
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate tls.crt; ssl_certificate_key tls.key;
        location /reels/ {{
            proxy_pass {url};
            proxy_set_header X-Forwarded-For $remote_addr;
            proxy_set_header X-Forwarded-Proto https;
        }}
    }}
}}
"""


@contextmanager
def launched():
    """Playwright drives a stock Firefox over WebDriver BiDi."""
    options = {"channel": "moz-firefox"} if BROWSER == "firefox" else {}
    with sync_playwright() as playwright:
        yield getattr(playwright, BROWSER).launch(executable_path=shutil.which(BROWSER), **options)


@contextmanager
def proxied(url, folder):
    port = free_port()
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout tls.key -out tls.crt"
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    (folder / "nginx.conf").write_text(NGINX.format(port=port, url=url))
    with started("nginx", "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr", port=port):
        yield f"https://127.0.0.1:{port}/reels/"


def touch(locator, **options):
    """A tap in the middle. Playwright has no finger for a stock Firefox, which gets a click."""
    (locator.click if BROWSER == "firefox" else locator.tap)(**options)
