"""The plans that are too long for their rule's file."""
