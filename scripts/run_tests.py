"""Sets tilepass up with every extra that has wheels here, and runs the tests.

Arguments go to pytest.
"""

import sys

from environment import prepare, run

# A file stays with one worker, which builds its fixtures once. In path order, slow ones are early.
IN_PARALLEL = ("--numprocesses", "2", "--dist", "loadfile", "--no-loadscope-reorder")

if __name__ == "__main__":
    run(prepare("dev"), "-m", "pytest", *IN_PARALLEL, *sys.argv[1:])
