"""What is derived from one run: its words, facets, kinds of error and the passages that want a vector.
It may import `_model`. It stands below the seam, because the seam hands these to backends.
"""
