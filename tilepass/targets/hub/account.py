"""The user's AI Hub account: its client, its errors, and keeping its token out of sight."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from tilepass.chips import CHIPS, Chip
from tilepass.support.errors import BadInput, OutsideFailure, TilepassError, shortened
from tilepass.support.extras import require
from tilepass.targets.hub.request import PLAIN_WORD, checked_version

_CONFIGURE = "Get a token at aihub.qualcomm.com, then run: qai-hub configure --api_token TOKEN"
_RESUME = "Run the same command again: jobs that were submitted are picked up."


class Gone(OutsideFailure):
    """The service does not know an id, or this account may not see it."""


class Account:
    """AI Hub's client, set up from its standard file. Nothing connects until it is used."""

    def __init__(self) -> None:
        require("hub")
        import qai_hub

        self.client: Any = qai_hub.Client()
        try:
            config = self.client.config
        except Exception:  # Its message may quote a line of the file, and so the token.
            raise OutsideFailure(
                "No AI Hub account is set up: the configuration file (~/.qai_hub/client.ini, or "
                f"QAIHUB_CLIENT_INI) is missing or incomplete. {_CONFIGURE}"
            ) from None
        config.verbose = False
        self.url: str = config.api_url
        self._token: str = config.api_token

    def redact(self, text: str) -> str:
        spellings = (self._token, repr(self._token)[1:-1]) if self._token else ()
        for spelling in spellings:
            text = text.replace(spelling, "[token]")
        return text

    @contextmanager
    def talking(self) -> Iterator[None]:
        """Keeps the client's prints off stdout, and gives its errors a cause and a way out."""
        try:
            with redirect_stdout(io.StringIO()):
                yield
        except TilepassError:
            raise
        except Exception as error:  # The client's errors have no common base.
            raise self._explained(error) from None

    @contextmanager
    def submitting(self, remember: Callable[[str], None]) -> Iterator[None]:
        """The client fetches a new job before it returns it. Its id must survive a fault there."""
        fetch = self.client.get_job

        def get_job(job_id: str, *rest: Any) -> Any:
            remember(job_id)
            return fetch(job_id, *rest)

        self.client.get_job = get_job
        try:
            with self.talking():
                yield
        except Gone as refusal:  # A refused submission says nothing against earlier jobs.
            raise OutsideFailure(str(refusal)) from None
        finally:
            del self.client.get_job

    def _explained(self, error: Exception) -> OutsideFailure:
        import qai_hub

        unboxed = re.sub("[\u2500-\u257f]", " ", self.redact(str(error)))
        said = shortened(unboxed).strip(" .") or type(error).__name__
        status = _status_code(error)
        if isinstance(error, qai_hub.client.RateLimitedError) or status == 429:
            return OutsideFailure(f"AI Hub's rate limit was reached. Wait a while. {_RESUME}")
        if status == 401:
            return OutsideFailure(f"AI Hub refused the token. {_CONFIGURE}")
        if isinstance(error, qai_hub.UserError):
            kind = Gone if status in (403, 404) else OutsideFailure
            return kind(f"AI Hub refused the request: {said}.")
        return OutsideFailure(f"AI Hub failed or cannot be reached: {said}. {_RESUME}")

    def device(self, name: str | None, chip: Chip) -> Any:
        """The one device that every job of a call runs on: the chip's own, unless it is named."""
        name, core = chip.device if name is None else name, f"hexagon:v{chip.arch}"
        with self.talking():
            named = self.client.get_devices(name=name) if name else []
            for device in named:
                if core in device.attributes:
                    return device
            others = {device.name for device in self.client.get_devices(attributes=core)}
        kind = f"V{chip.arch}"
        fault = f"{name!r} is not a Hexagon {kind}" if named else f"AI Hub has no device {name!r}"
        fault = fault if name else f"tilepass knows no device of AI Hub with the {chip}"
        offer = ", ".join(sorted(others)) or "none at present"
        own = next((one for one in CHIPS.values() if named and one.device == name), None)
        hint = f" Or, for that device, give --chip {own.name}." if own else ""
        raise OutsideFailure(f"{fault}. Give --device one of its {kind} devices: {offer}.{hint}")


def _status_code(error: BaseException | None) -> int | None:
    """The client keeps it on the error that caused its own, or in the text of a failed retry."""
    while error is not None:
        retried = re.search(r"too many (\d{3}) error responses", str(error))
        if code := getattr(error, "status_code", None) or (retried and retried[1]):
            return int(code)
        error = error.__cause__ or error.__context__
    return None


class Offer:
    """The versions of Qualcomm's SDK, QAIRT, that AI Hub has today. A call's jobs name one."""

    def __init__(self, account: Account) -> None:
        with account.talking():
            found: Sequence[Any] = account.client.get_frameworks()
        usable = (
            f for f in found if f.name.upper() == "QAIRT" and PLAIN_WORD.fullmatch(f.api_version)
        )
        self._newest_first = sorted(usable, key=lambda f: _numbers(f.api_version), reverse=True)
        self.versions: list[str] = [framework.api_version for framework in self._newest_first]
        if not self.versions:
            raise OutsideFailure("AI Hub lists no version of QAIRT. Try again later.")

    @property
    def default(self) -> str:
        tagged = (f.api_version for f in self._newest_first if "default" in f.api_tags)
        return next(tagged, self.versions[0])

    def named(self, wanted: str) -> str:
        """The number behind ``wanted``, which may be a full version or a tag such as latest."""
        wanted = checked_version(wanted).lower()
        for framework in self._newest_first:
            is_longer_form = f"{framework.full_version}.".startswith(f"{wanted}.") and "." in wanted
            if is_longer_form or wanted in (framework.api_version, *framework.api_tags):
                return str(framework.api_version)
        raise OutsideFailure(
            f"AI Hub has no QAIRT {wanted}. Give --qairt-version one of: "
            f"{', '.join(self.versions)}."
        )

    def loading(self, built: str, wanted: str | None) -> str:
        """One that loads a binary which ``built`` compiled: ``wanted``, or else the nearest."""
        able = [one for one in self.versions if _numbers(one) >= _numbers(built)[:2]]
        if not able:
            raise OutsideFailure(
                f"The binary is of QAIRT {built}, and AI Hub has none after {self.versions[0]}. An "
                "older runtime refuses it. Build again with an older onnxruntime-qnn, or profile "
                "a graph of a package's npu/ folder, which AI Hub compiles itself."
            )
        if (version := self.named(wanted) if wanted else able[-1]) not in able:
            raise BadInput(
                f"QAIRT {version} refuses a binary of the newer {built}. Give --qairt-version "
                f"one of: {', '.join(able)}."
            )
        return version


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]
