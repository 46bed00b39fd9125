"""The one version of Qualcomm's SDK, QAIRT, that all the jobs of a call name."""

import re
from collections.abc import Sequence
from typing import Any

from tilepass.support.errors import BadInput, OutsideFailure
from tilepass.targets.hub.account import Account

_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")  # It goes into an option string.


def checked(version: str) -> str:
    if not _PLAIN.fullmatch(version := version.strip()):
        raise BadInput(f"--qairt-version {version!r} is no version. Write it like 2.51.")
    return version


class Offer:
    """The versions that AI Hub has today."""

    def __init__(self, account: Account) -> None:
        with account.talking():
            found: Sequence[Any] = account.client.get_frameworks()
        usable = (f for f in found if f.name.upper() == "QAIRT" and _PLAIN.fullmatch(f.api_version))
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
        wanted = checked(wanted).lower()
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
