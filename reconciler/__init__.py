"""The engine: reads clusters, plans and applies. It knows nothing of Django or a database."""
