"""Sets tilepass up with every extra that has wheels here, and runs the tests.

Arguments go to pytest.
"""

import sys

from environment import prepare, run

# A file stays with one worker, which builds its fixtures once. In path order, slow ones are early.
IN_PARALLEL = ("--numprocesses", "2", "--dist", "loadfile", "--no-loadscope-reorder")

if __name__ == "__main__":
    python = prepare("dev")
    # Where Python may not write bytecode, each process that a test starts would compile it anew.
    run(python, "-m", "compileall", "-q", "tilepass")
    run(python, "-m", "pytest", *IN_PARALLEL, *sys.argv[1:])
