"""Prepares an image or a foreign Python for sessions. Unlike the rest of the kernel, it runs on the worker's host."""
