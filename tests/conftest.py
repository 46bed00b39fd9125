import os
import platform
import socket
from importlib.util import find_spec

import onnx
import pytest
from hypothesis import HealthCheck, settings

from tests.helpers import cases
from tilepass.cli.main import run
from tilepass.support import children, extras, wheels

# These stop processes with signals, and limit them with setrlimit.
collect_ignore = ["cli/test_contract.py", "cli/test_interruption.py"] if os.name == "nt" else []
_SIMULATES = ("Linux", "x86_64")
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=250, derandomize=True, **_COMMON)
settings.register_profile("long", max_examples=10_000, **_COMMON)
settings.load_profile("quick")


def pytest_terminal_summary(terminalreporter):
    if collect_ignore:
        terminalreporter.write_line(f"Left out on Windows: {', '.join(collect_ignore)}")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test sees the user's cache, or the user's AI Hub account."""
    folder = tmp_path_factory.mktemp("isolated")
    os.environ["TILEPASS_CACHE"] = str(folder / "cache")
    os.environ["QAIHUB_CLIENT_INI"] = str(folder / "no-account.ini")


def _why_not_here(module):
    """Why a test that needs ``module`` cannot run on this computer. In CI, none is excused."""
    if os.environ.get("CI"):
        return None
    if module == "onnxruntime_qnn" and (platform.system(), platform.machine()) != _SIMULATES:
        return "Qualcomm's simulator and emulator are tested only on x86-64 Linux"
    missing = (extra for extra, (_, modules) in extras.EXTRAS.items() if module in modules)
    return None if find_spec(module) else wheels.lacking().get(next(missing))


@pytest.fixture(scope="session", autouse=True)
def skip_what_cannot_be_installed():
    def find_or_skip(module):
        if reason := _why_not_here(module):
            pytest.skip(f"needs {module}. {reason}")
        return find_spec(module)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extras, "find_spec", find_or_skip)
        yield


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEPASS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def jobs(monkeypatch):
    """The name of each function that a child process is asked to run."""
    names, call = [], children.Child.call

    def noted(child, job, *arguments, **settings):
        names.append(job.__name__)
        return call(child, job, *arguments, **settings)

    monkeypatch.setattr(children.Child, "call", noted)
    return names


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in the test's folder, and gives (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert "Traceback" not in err and "did not expect" not in err, err
        return status, out, err

    return command


@pytest.fixture
def block(tmp_path):
    """A vocoder block: Conv, AdaIN, Snake, Conv."""
    onnx.save(cases.adain_snake((1, 48, 64)), tmp_path / "block.onnx")
    return tmp_path / "block.onnx"


@pytest.fixture
def hub(tmp_path, monkeypatch, own_cache):
    """The unmodified client, set up for a loopback server. Any other connection fails the test."""
    from qai_hub.util import session

    from tests.helpers.hub_server import TOKEN, Hub

    server, strays = Hub(), []
    look_up = socket.getaddrinfo

    def only_the_server(host, port, *rest, **options):
        if f"http://{host}:{port}" != server.url:
            strays.append((host, port))
            raise OSError(f"{host} is not the test's server")
        return look_up(host, port, *rest, **options)

    settings_file = tmp_path / "client.ini"
    settings_file.write_text(
        f"[api]\napi_token = {TOKEN}\napi_url = {server.url}\nweb_url = {server.url}\n"
    )
    monkeypatch.setenv("QAIHUB_CLIENT_INI", str(settings_file))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")
    monkeypatch.setattr(socket, "getaddrinfo", only_the_server)
    monkeypatch.setattr(session, "BACKOFF_FACTOR", 0)
    yield server
    server.close()
    assert not strays
