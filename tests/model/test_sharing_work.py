"""Work that two threads share is done once, and has ended before an error reaches the caller."""

import threading

import pytest

from canarchy_skills.threads import for_each


@pytest.mark.parametrize("count", [0, 3, 500])
def test_each_item_is_done_once(count):
    done = []
    for_each(done.append, (number for number in range(count)), count)
    assert sorted(done) == list(range(count))


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("fails_in_caller", [True, False])
def test_an_error_waits_for_the_other_thread(tmp_path, error, fails_in_caller):
    caller = threading.current_thread()
    started, failed = threading.Event(), threading.Event()
    under_way = set()

    def work(number):
        if (threading.current_thread() is caller) == fails_in_caller:
            assert started.wait(60)
            failed.set()
            raise error
        under_way.add(number)
        started.set()
        assert failed.wait(60)
        for part in range(20):
            (tmp_path / f"{number}-{part}").write_text("Text.")
        under_way.remove(number)

    with pytest.raises(error):
        for_each(work, range(100), 100)
    assert not under_way
