"""The process around a store: threads, forking, retries, files, URLs, the terminal and SQLite connections.
It may import `_model`.
"""
