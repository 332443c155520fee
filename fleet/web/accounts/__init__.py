"""Who is asking: sign-in by password, link and OIDC, and the pages for people, tokens and passwords."""
