"""Under `fleetkeeper up`, another server on this machine is not sent the session cookie."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.lab.product import Product


@pytest.fixture
def other_server(own_servers):
    """Gives its port, and the Cookie header of each request that it got."""
    cookies = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers.get("Cookie", ""))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, cookies
        server.shutdown()


def test_the_documented_addresses_work_and_leave_no_cookie_for_other_servers(page, other_server):
    port, cookies = other_server
    with Product({"FLEETKEEPER_URL": ""}) as product:
        product.up()
        page.context.add_cookies([{"name": "fleetkeeper_session", "value": "earlier", "url": product.url}])
        page.goto(product.add_user("ada"))
        for host in ("127.0.0.1", "localhost"):
            page.goto(f"http://{host}:{product.port}/findings/?q=scratch")
            expect(page).to_have_url(f"http://fleetkeeper.localhost:{product.port}/findings/?q=scratch")
            page.goto(f"http://{host}:{port}/")
        assert len(cookies) >= 2 and not any(cookies)
        assert product.client("ada").rows("findings/") == []

        # A form passes the CSRF check under that name.
        page.goto(product.url)
        page.get_by_role("button", name="Sign out", include_hidden=True).dispatch_event("click")
        expect(page.get_by_label("Password")).to_be_visible()
