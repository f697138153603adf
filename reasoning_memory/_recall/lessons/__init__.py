"""Lessons: how taught ones are kept, which fit a task, which say the same thing, and how they are worded."""
