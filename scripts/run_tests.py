"""Sets tilepass up with every extra, and runs the tests. Arguments go to pytest."""

import sys

from environment import prepare, run

if __name__ == "__main__":
    run(prepare("dev"), "-m", "pytest", *sys.argv[1:])
