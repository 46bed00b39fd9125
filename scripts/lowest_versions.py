"""Runs the tests on the lowest version of each package that pyproject.toml declares.

Use the oldest Python that tilepass supports, since old wheels exist only for it. Arguments go to
pytest.
"""

import re
import sys
import tomllib
import venv

from environment import ROOT, install, python_of, run

FOLDER = ROOT / ".venv-lowest"


def lowest() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    groups = (project["dependencies"], *project["optional-dependencies"].values())
    bounds = (re.match(r"([\w.-]+)>=([\w.]+)", line) for group in groups for line in group)
    return sorted({f"{bound[1]}=={bound[2]}" for bound in bounds if bound})


if __name__ == "__main__":
    python, constraints = python_of(FOLDER), FOLDER / "constraints.txt"
    if not python.exists():
        venv.create(FOLDER, with_pip=True)
    constraints.write_text("\n".join(lowest()) + "\n", "utf-8")
    install(python, "dev", "--constraint", str(constraints))
    run(python, "-m", "pytest", *sys.argv[1:])
