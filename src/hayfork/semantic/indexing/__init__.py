"""Keeping the store up to date with the tree, and giving each asker a view of it."""
