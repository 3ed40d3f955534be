"""Step sizes."""

from dataclasses import dataclass

INTEGRAL, PROPORTIONAL = 0.7, 0.15
"""The gains, over the order. A small proportional one is enough to damp oscillations (Hairer and Wanner, IV.2)."""


@dataclass
class PIController:
    """Gustafsson's. It aims at `safety` times the tolerance, with factors between `least` and `most`."""

    safety: float
    least: float
    most: float
    last: float | None = None

    def factor(self, error: float, order: int) -> float:
        """For the next step, from this one's error over the tolerance. That error goes as the step to `order`."""
        error = max(error / self.safety, 1e-300)
        factor = error ** (-INTEGRAL / order) * ((self.last or error) / error) ** (PROPORTIONAL / order)
        self.last = error
        return float(min(self.most, max(self.least, factor)))
