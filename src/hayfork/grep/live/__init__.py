"""Keeping an index up to date as its tree changes: watching, listing and the single writer."""
