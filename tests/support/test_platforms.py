"""Where a package has no wheel, the scripts leave it out and say so, and the verbs say why."""

import platform
import runpy
import tomllib
from pathlib import Path

import pytest

from tilepass import OutsideFailure
from tilepass.support import extras

ROOT = Path(__file__).parents[2]


@pytest.fixture
def install(monkeypatch, capsys):
    """Gives what pip is asked for on a computer, and what the user is told."""

    def on(system, machine, version, wanted):
        monkeypatch.setattr(platform, "system", lambda: system)
        monkeypatch.setattr(platform, "machine", lambda: machine)
        monkeypatch.setattr(platform, "mac_ver", lambda: (version, (), machine))
        monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc" * (system == "Linux"), version))
        script, asked = runpy.run_path(str(ROOT / "scripts/environment.py"))["install"], []
        script.__globals__["run"] = lambda *command: asked.append(command[-1])
        script("python", wanted)
        return asked[0], capsys.readouterr().err

    return on


@pytest.mark.parametrize(
    ("computer", "cause"),
    [
        (("Linux", "x86_64", "2.35"), None),
        (("Linux", "x86_64", "2.34"), "glibc 2.35, and this computer has 2.34"),
        (("Linux", "aarch64", "2.34"), None),
        (("Linux", "aarch64", "2.31"), "glibc 2.34"),
        (("Darwin", "arm64", "14.1"), "macOS"),
        (("Windows", "AMD64", ""), None),
    ],
)
def test_the_compiler_is_left_out_only_where_it_has_no_wheel(install, monkeypatch, computer, cause):
    asked, said = install(*computer, "dev")
    assert asked == (".[hub,speech,html,tools]" if cause else ".[dev]")
    assert cause in said if cause else not said
    assert install(*computer, "") == (".", said)
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(OutsideFailure, match=cause or "pip install"):
        extras.require("qnn")


@pytest.mark.parametrize("mac", [("x86_64", "15.0"), ("arm64", "13.6")])
def test_a_mac_that_onnxruntime_does_not_serve_is_told_so(install, mac):
    with pytest.raises(SystemExit, match="arm64 Python and macOS 14"):
        install("Darwin", *mac, "")


def test_the_script_knows_every_part_of_dev():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    parts = runpy.run_path(str(ROOT / "scripts/environment.py"))["PARTS_OF_DEV"]
    assert set(parts) == project["optional-dependencies"].keys() - {"all", "dev"}
