"""Several graphs in one context binary, where they share their weights."""

from collections.abc import Sequence
from typing import Any

from tilepass.model.weights import fingerprint
from tilepass.support.cache import key_of
from tilepass.targets.hub.account import Account
from tilepass.targets.hub.request import Request, graph_names
from tilepass.targets.hub.route import Route


class LinkedRoute(Route):
    """The route of one graph of a shared binary. The first of the group links for all."""

    group: Sequence["LinkedRoute"]
    is_blocked = False  # By the failure of another route.

    def _job(self, step: str) -> Any:
        first = self.group[0]
        if step == "profile":  # A profile of an earlier link is of another binary.
            self._steps[step] = f"{self._profile_key} of {self.jobs['link'].job_id}"
        if step != "link":
            return super()._job(step)
        for route in self.group:
            if route.failure and "link" not in route.finished:
                cause = f"nothing was linked, since for {route.request.name} {route.failure}"
                self.failure = route.failure if route.is_blocked else cause
                self.is_blocked = True
                return None
        late = next((route for route in self.group if "compile" not in route.finished), None)
        if late is None and self is first:
            return super()._job(step)
        self.waiting_for = (late or first).waiting_for or "compile job"
        return first.jobs["link"] if "link" in first.finished else None

    def _source(self, step: str) -> Any:
        if step == "link":
            return [route.jobs["compile"].get_target_model() for route in self.group]
        return super()._source(step)

    def context_bytes(self) -> int | None:
        return Route.context_bytes(self.group[0])


def linked_routes(
    requests: Sequence[Request], account: Account, device: Any, options: dict[str, str]
) -> list[Route]:
    names = graph_names(requests)
    group = key_of(names, [fingerprint(request.model) for request in requests])
    routes = [
        LinkedRoute(request, account, device, options, name, group)
        for request, name in zip(requests, names, strict=True)
    ]
    for route in routes:
        route.group = routes
    return list(routes)
