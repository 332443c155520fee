"""Turns a snapshot, a policy and a time into findings, previews and plans. It does no reading or writing."""
