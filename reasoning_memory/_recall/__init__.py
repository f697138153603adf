"""What earlier runs tell the next one: recall, pitfalls and their fixes, and the measured effect of both.
It may import `_search` and the layers below it.
"""
