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


def pooled(function, *arguments):
    with children.workspace() as folder:
        result = children.call(function, *arguments, folder=folder, seconds=60)
        return result, (folder / children.LOG).read_text()


def test_one_child_serves_every_thread_and_logs_each_call_apart():
    children.close_idle()
    with children.pool(1) as pool:
        first, _ = pool.submit(pooled, os.getpid).result()
    assert [pooled(os.write, 2, word)[1] for word in (b"one", b"two")] == ["one", "two"]
    assert pooled(os.getpid)[0] == first


def test_an_idle_child_that_died_is_replaced():
    first = psutil.Process(pooled(os.getpid)[0])
    first.kill()
    while first.is_running():
        time.sleep(0.01)
    assert pooled(os.getpid)[0] != first.pid


def test_a_child_that_holds_much_memory_ends(monkeypatch):
    monkeypatch.setattr(children, "_KEPT_BYTES", 1000)
    assert not psutil.pid_exists(pooled(os.getpid)[0])


def test_a_call_past_the_memory_limit_is_stopped(monkeypatch):
    monkeypatch.setattr(children, "memory_limit", lambda: 1000)
    with pytest.raises(children.ChildFailed, match="of memory"):
        pooled(time.sleep, 60)
