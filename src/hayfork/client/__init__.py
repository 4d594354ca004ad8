"""Sending a search or a question to a tree's server, or answering it without a server."""
