"""What every page shares: lists, forms, exports and the middleware."""
