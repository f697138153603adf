"""Groups the failed runs by what was asked, with no model.

`sampling` chooses the runs, `topics` says what each is about, `clustering` joins those that are alike, and `groups`
describes the result. The last two load numpy, so import them only when they are needed.
"""
