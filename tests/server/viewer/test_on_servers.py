"""The browser tests of the list, a run and grading, once more on each database server."""

from contextlib import ExitStack

import pytest

from . import test_browser, test_typed_text
from .support import serving

pytestmark = [pytest.mark.long, pytest.mark.parametrize("url", ["postgres", "bolt"], indirect=True)]


@pytest.fixture
def serve(url):
    with ExitStack() as stack:
        yield lambda *traces: stack.enter_context(serving(traces, url))


@pytest.mark.parametrize(
    "check",
    [
        test_browser.test_a_hit_opens_at_its_match_and_back_returns_to_the_same_place,
        test_browser.test_deleting_asks_first_and_returns_to_the_same_list,
        test_browser.test_values_look_as_they_are_stored,
        test_browser.test_following_a_run_keeps_the_reader_s_place_and_tells_of_a_dead_server,
        test_browser.test_grading_by_keyboard_takes_a_lesson_goes_on_and_can_be_undone,
        test_typed_text.test_two_tabs_do_not_overwrite_each_other_s_lesson_without_a_word,
        test_typed_text.test_a_run_s_own_ending_is_shown_and_can_be_had_back,
    ],
)
def test_in_a_browser(check, serve, visit):
    check(serve, visit)
