"""Reading clusters on schedule, and keeping what each read found."""
