import threading
from functools import partial

import pytest

from canarchy_skills.threads import run_parallel


def test_jobs_run_together_and_answer_in_order():
    together = threading.Barrier(3, timeout=60)

    def job(number):
        together.wait()
        return number

    assert run_parallel([partial(job, number) for number in range(6)], at_once=3) == list(range(6))


def test_the_first_error_is_raised_once_every_job_has_ended():
    ended = []
    with pytest.raises(ValueError, match="first"):
        run_parallel([partial(int, "first"), partial(int, "second"), partial(ended.append, True)])
    assert ended == [True]
