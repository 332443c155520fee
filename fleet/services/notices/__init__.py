"""Tells people what has happened. `outbox.send` takes a notice, and `delivery` sends it through Apprise."""
