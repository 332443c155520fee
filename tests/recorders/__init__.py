"""Records what real controllers decide, for tests/cases/. The recorders share no code with the product."""
