"""Who people are: their grants, their tokens and how they sign in."""
