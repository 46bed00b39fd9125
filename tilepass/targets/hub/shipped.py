"""The route of a graph that is compiled already: its binary is uploaded and run as it is."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tilepass.model.load import Model
from tilepass.support.cache import locked
from tilepass.support.files import write_bytes
from tilepass.targets.hub.record import read_record
from tilepass.targets.hub.request import with_version
from tilepass.targets.hub.route import Route


class ShippedRoute(Route):
    """Upload, then profile. One upload serves every version of QAIRT."""

    JOBS = ("profile",)

    def use(self, version: str, adopt: bool = False) -> None:
        self._options = with_version(self._options, version)
        self._steps["profile"] = self._profile_key = f"{self._profile_key} with {version}"
        with locked(self.path):
            replace(read_record(self.path), qairt_version=version).save(self.path)

    def _source(self, step: str) -> Any:
        return None if step == "upload" else self.account.client.get_model(self._id("upload"))

    def _lay_out(self, model: Model, path: Path) -> None:
        """A folder of an EPContext model and the file that it names."""
        assert self.request.binary is not None
        write_bytes(path / "model.onnx", model.proto.SerializeToString())
        write_bytes(path / self.request.binary.name, self.request.binary.data)

    def context_bytes(self) -> int | None:
        return len(self.request.binary.data) if self.request.binary else None

    def built_with(self) -> dict[str, str]:
        return {}
