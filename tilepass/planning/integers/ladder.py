"""Plans from the most accurate to the fastest: each step gives one more Conv 8-bit weights."""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate

from tilepass.passes.quantise.kernels import Weights
from tilepass.planning.integers.prices import Prices

TWO_PLANES = -1  # A step above the first: 16-bit weights lose some bits in Hexagon's sums.


def noise_of(snr_db: float) -> float:
    return float(10 ** (-snr_db / 10))


class Ladder:
    """The Convs are in order of noise added for time saved. Noises are taken to add up."""

    def __init__(
        self, prices: Mapping[str, Prices], one_plane_db: Mapping[str, float], usual: Weights = "16"
    ) -> None:
        self.fine: dict[str, Weights] = {}
        self.savings: dict[str, float] = {}
        for name, ms in prices.items():
            sound: list[Weights] = [kind for kind in (usual, "8+8") if kind in ms]
            self.fine[name] = min(sound, key=ms.__getitem__, default=usual)
            if ms.keys() >= {"8", self.fine[name]}:
                self.savings[name] = max(ms[self.fine[name]] - ms["8"], 0)
        noises = {n: noise_of(db) for n, db in one_plane_db.items() if self.savings.get(n)}
        self.order = sorted(noises, key=lambda name: noises[name] / self.savings[name])
        self._noises = [0.0, *accumulate(noises[name] for name in self.order)]

    def weights(self, step: int) -> dict[str, Weights]:
        if step == TWO_PLANES:
            return dict.fromkeys(self.fine, "8+8")
        return self.fine | dict.fromkeys(self.order[:step], "8")

    def name(self, step: int) -> str:
        if step == TWO_PLANES:
            return "two planes everywhere"
        return f"8-bit weights in {step} of {len(self.fine)} Convs"

    def noise(self, step: int) -> float:
        return self._noises[max(step, 0)]

    def first_to_save(self, ms: float, step: int) -> int | None:
        """The first step after ``step`` that is so much quicker than it."""
        if step == TWO_PLANES:
            return 0
        saved = accumulate(self.savings[name] for name in self.order[step:])
        return next((n for n, total in enumerate(saved, step + 1) if total >= ms), None)

    def furthest(self, allowed: float) -> int:
        """The last step whose weights add at most ``allowed`` noise."""
        return max(bisect_right(self._noises, allowed) - 1, 0)
