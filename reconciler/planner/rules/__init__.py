"""One rule a file. A module here that defines RULE is found by itself."""
