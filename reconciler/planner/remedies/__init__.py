"""The plans for remedies that are too long to keep in their rule's file."""
