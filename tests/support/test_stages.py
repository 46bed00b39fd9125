import pytest

from tilepass import stages


@pytest.fixture
def source(tmp_path, monkeypatch, own_cache):
    """A stand-in for the installed source. Calling it changes one file, as an upgrade does."""

    def change(name):
        file = tmp_path / "source" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"# {name}")
        stages.revision.cache_clear()

    monkeypatch.setattr(stages, "_SOURCE", tmp_path / "source")
    change("targets/compiler.py")
    yield change
    stages.revision.cache_clear()


@pytest.mark.parametrize("file", ["tuning/search.py", "checks/judge.py", "passes/ops/table.py"])
def test_an_upgrade_makes_every_stage_again(source, file):
    assert stages.stage("", ["tune", 1], str, lambda: "old") == "old"
    assert stages.stage("", ["tune", 1], str, lambda: "unused") == "old"
    source(file)
    assert stages.stage("", ["tune", 1], str, lambda: "new") == "new"


def test_a_stage_that_names_its_code_outlives_other_changes(source):
    def compiled(value):
        return stages.stage("", ["compile", 1], str, lambda: value, code="targets")

    assert compiled("old") == "old"
    source("reports/page.py")
    assert compiled("unused") == "old"
    source("targets/options.py")
    assert compiled("new") == "new"
