"""The registered clusters, their credentials and the way to them."""
