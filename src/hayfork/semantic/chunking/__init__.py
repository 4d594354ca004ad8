"""Cutting files into chunks, and turning each chunk into a model's input."""
