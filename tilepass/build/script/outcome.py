"""The document that the build of a script prints, and leaves in its folder."""

from dataclasses import dataclass

from tilepass.build.reporting.outcome import Build
from tilepass.support.documents import Document


@dataclass(frozen=True, kw_only=True)
class ModelOutcome:
    """One model that the script opened. It has a ``build``, or else ``why`` it stays as it is.

    Times are for one call. ``stock_ms`` is the mean on one thread of this CPU. ``snr_db`` is the
    least that its outputs kept in the script, where ``calls_on_cpu`` were past a drop-in's limits.
    Of the ``choices`` among its logits, all but ``ties_turned`` were the original's.
    ``reading_ms`` is what a phone is assumed to need merely to read the stock model's weights.
    """

    name: str
    calls: int
    stock_ms: float | None = None
    build: Build | None = None
    why: str = ""
    snr_db: float | None = None
    needed_db: float | None = None
    calls_on_cpu: int = 0
    choices: int = 0
    ties_turned: int = 0
    reading_ms: float = 0.0

    @property
    def npu_share(self) -> float:
        steps = self.build.steps if self.build else []
        return sum(step.work_share or 0 for step in steps if step.on_npu)

    @property
    def ms(self) -> float | None:
        """A projection. A call that goes back to the CPU has spent the NPU's time as well."""
        if not (self.build and self.build.verdict):
            return self.stock_ms
        again = (self.stock_ms or 0) * self.calls_on_cpu / self.calls
        return (ms := self.build.verdict.package_ms) and ms + again


@dataclass(frozen=True, kw_only=True)
class ScriptBuild(Document):
    """``files`` are those of the folder. Errors were added up only if the script ``repeats``."""

    FORMAT = "tilepass.script-build"

    output: str
    models: list[ModelOutcome]
    repeats: bool
    not_checked: list[str]
    files: list[str]

    @property
    def stock_ms(self) -> float:
        return sum(one.calls * (one.stock_ms or 0) for one in self.models)

    @property
    def ms(self) -> float:
        return sum(one.calls * (one.ms or 0) for one in self.models)
