import os
import time
from contextlib import closing

import psutil
import pytest

from tilepass.support import children


def ask(child, function, *arguments, seconds=60):
    with children.workspace() as folder:
        return child.call(function, *arguments, folder=folder, seconds=seconds)


def test_a_child_serves_calls_until_it_is_closed():
    with closing(children.Child()) as child:
        first = ask(child, os.getpid)
        assert ask(child, divmod, 7, 2) == (3, 1)
        assert ask(child, os.getpid) == first != os.getpid()
    assert not psutil.pid_exists(first)


@pytest.mark.parametrize(
    ("job", "seconds", "message"),
    [
        ((divmod, 1, 0), 60, "by zero"),
        ((os._exit, 3), 60, "ended with status 3"),
        ((time.sleep, 60), 0, "did not finish"),
    ],
)
def test_a_failed_call_ends_the_process_and_the_next_call_starts_another(job, seconds, message):
    with closing(children.Child()) as child:
        first = ask(child, os.getpid)
        with pytest.raises(children.ChildFailed, match=message):
            ask(child, *job, seconds=seconds)
        assert not psutil.pid_exists(first)
        assert ask(child, os.getpid) != first
