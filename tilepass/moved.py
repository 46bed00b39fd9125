"""Released module paths that have since moved. They go on importing."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# The old path, and the modules that hold its names now.
MOVED: dict[str, tuple[str, ...]] = {
    "kokoro.corpus": ("speech.corpus",),
    "kokoro.splitting": ("speech.splitting",),
    "passes.attribution": ("passes.analysis.attribution",),
    "passes.bucket": ("passes.buckets.bucket",),
    "passes.clones": ("passes.views.clones",),
    "passes.conv_tiles": ("passes.views.conv_tiles",),
    "passes.emit": ("passes.views.emit",),
    "passes.fold": ("passes.views.fold",),
    "passes.forms": ("passes.views.forms",),
    "passes.kinds": ("passes.analysis.kinds",),
    "passes.layout": ("passes.analysis.layout",),
    "passes.members": ("passes.analysis.members",),
    "passes.regions": ("passes.analysis.regions",),
    "passes.rules": ("passes.ops.table",),
    "passes.sizes": ("passes.analysis.sizes",),
    "passes.tile": ("passes.views.tile",),
    "passes.timeline": ("passes.analysis.timeline",),
}


class OldPaths(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, rest = fullname.partition(".")
        return ModuleSpec(fullname, self) if package == "tilepass" and rest in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        homes = [import_module(f"tilepass.{n}") for n in MOVED[module.__name__.partition(".")[2]]]
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]
            return
        for home in reversed(homes):
            vars(module).update({n: v for n, v in vars(home).items() if not n.startswith("_")})
