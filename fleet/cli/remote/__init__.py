"""The commands that call a server through its REST API. None of them loads Django or makes a database."""
