"""What axe-core finds on a page."""

from axe_playwright_python.sync_playwright import Axe


def violations(page, *, only=(), serious_only=True):
    options = {"resultTypes": ["violations"], **({"runOnly": list(only)} if only else {})}
    found = Axe().run(page, options=options).response["violations"]
    return [
        f"{each['id']} ({each['impact']}): {[node['html'][:150] for node in each['nodes'][:3]]}"
        for each in found
        if not serious_only or each["impact"] in ("serious", "critical")
    ]
