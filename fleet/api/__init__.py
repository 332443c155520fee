"""The REST API. Routes are thin: they find objects through `visible_to` and call the services."""
