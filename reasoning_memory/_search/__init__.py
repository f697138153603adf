"""Finds and counts stored runs: lists, find, search by meaning, tool suggestions and summaries.
It may import `_embedding`, `backend` and the layers below them.
"""
