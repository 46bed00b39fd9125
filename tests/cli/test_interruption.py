"""Ctrl-C at the worst moments. No test here depends on how fast the computer is."""

import os
import signal
import textwrap
import time

import onnx
import psutil
import pytest

from tests.helpers.processes import tilepass_process

ENDLESS = """
<ir_version: 9, opset_import: ["" : 18]>
endless (float[1] x) => (float[1] y) <int64 trips = {1000000000000}, bool yes = {1}> {
    y = Loop(trips, yes, x) <body = step (int64 n, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)
        b = Neg(a)
    }>
}"""

# A program that sends itself Ctrl-C. ``around`` runs a hook before or after a function.
PROGRAM = """
import contextlib, os, runpy, shutil, signal, subprocess, sys, tempfile

def ctrl_c():
    signal.raise_signal(signal.SIGINT)

def around(owner, name, before=lambda: None, after=lambda: None):
    def hooked(*arguments, real=getattr(owner, name), **options):
        before()
        result = real(*arguments, **options)
        after()
        return result
    setattr(owner, name, hooked)

def while_importing(module, hook):
    sys.addaudithook(lambda event, details: event == "import" and details[0] == module and hook())

{}
runpy.run_module("tilepass", run_name="__main__")
"""

MOMENTS = {
    "at start-up": "while_importing('typer', ctrl_c)",
    "inside exec": "while_importing('onnx', lambda: exec('ctrl_c()'))",
    "swallowed by a library": """
        def swallow():
            with contextlib.suppress(KeyboardInterrupt):
                ctrl_c()
        while_importing('onnx', swallow)""",
    "turned into another error": """
        def convert():
            try:
                ctrl_c()
            except KeyboardInterrupt:
                raise ImportError('initialization failed') from None
        while_importing('onnx', convert)""",
    "inside a finalizer": """
        class Doomed:
            def __del__(self):
                ctrl_c()
        while_importing('onnx', Doomed)""",
    "as a folder is made": "around(os, 'mkdir', after=ctrl_c)",
    "as a folder is removed": "around(shutil, 'rmtree', before=ctrl_c)",
    "as a child starts": """
        import psutil
        def print_orphans():
            for child in psutil.Process().children():
                print(child)
        around(subprocess.Popen, '__init__', after=ctrl_c)
        around(shutil, 'rmtree', before=print_orphans)""",
    "during the write": "around(os, 'fsync', before=ctrl_c)",
    "again during the clean-up": """
        import pathlib, time
        time.monotonic = lambda: 0
        around(os, 'fsync', before=lambda: (around(pathlib.Path, 'unlink', ctrl_c), ctrl_c()))""",
}


def start(folder, *arguments, module="tilepass", **environment):
    return tilepass_process(
        *arguments,
        module=module,
        env={**os.environ, "TMPDIR": str(folder), **environment},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A runner may ignore it.
    )


@pytest.fixture
def rewrite_with(block, tmp_path_factory):
    def rewrite(hooks):
        folder = tmp_path_factory.mktemp("program")
        (folder / "hooked.py").write_text(PROGRAM.format(textwrap.dedent(hooks)))
        return start(block.parent, "rewrite", block, module="hooked", PYTHONPATH=str(folder))

    return rewrite


def assert_stops_cleanly(process, model):
    out, err = process.communicate()
    assert (process.returncode, out) == (2, ""), err
    assert err.splitlines()[-1].startswith("error: Interrupted") and "Traceback" not in err
    assert list(model.parent.iterdir()) == [model]


@pytest.mark.parametrize("moment", MOMENTS)
def test_ctrl_c_gets_one_message_and_leaves_nothing(block, rewrite_with, moment):
    assert_stops_cleanly(rewrite_with(MOMENTS[moment]), block)


def test_ctrl_c_after_the_work_is_done_changes_nothing(block, rewrite_with):
    process = rewrite_with("import atexit; atexit.register(ctrl_c)")
    out, err = process.communicate()
    assert process.returncode == 0 and "bit-exact" in out and "Interrupt" not in err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_run_that_would_never_end(tmp_path, number):
    model = tmp_path / "endless.onnx"
    onnx.save(onnx.parser.parse_model(ENDLESS), model)
    process = start(tmp_path, "verify", model, model)
    next(line for line in process.stderr if line.startswith("Running"))
    while not (runners := psutil.Process(process.pid).children()):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(number)
    assert_stops_cleanly(process, model)
    assert not any(runner.is_running() for runner in runners)
