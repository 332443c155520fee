"""Sends notifications. `outbox.send` stores a notice, and `delivery` sends it through Apprise."""
