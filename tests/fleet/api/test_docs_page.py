from django.conf import settings


def test_the_reference_renders_under_the_content_security_policy(live_server, signed_in, viewer, page):
    """The `page` fixture fails on any console error, which is how a browser reports what it blocks."""
    cookie = signed_in(viewer).cookies[settings.SESSION_COOKIE_NAME]
    page.context.add_cookies([{"name": cookie.key, "value": cookie.value, "url": live_server.url}])
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    reply = page.goto(f"{live_server.url}/api/docs/")
    page.locator("#operations-plans-plans_approve_create button").first.click()
    page.get_by_text("Approve the plan, given its digest").wait_for()

    assert "unsafe" not in reply.headers["content-security-policy"]
    assert all(url.startswith((live_server.url, "data:")) for url in asked)
