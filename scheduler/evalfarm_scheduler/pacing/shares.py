"""Fair queueing among the orders that share a pool."""

from __future__ import annotations

from weakref import WeakKeyDictionary


class Shares:
    """Service is measured in seconds of the pool's allowance."""

    def __init__(self) -> None:
        self._served: WeakKeyDictionary[object, float] = WeakKeyDictionary()
        self._virtual_time = 0.0

    def rank(self, order: object) -> tuple[float, float]:
        """The order with the lowest rank goes next."""
        served = self._served.get(order, 0.0)
        return max(served, self._virtual_time), served

    def serve(self, order: object, seconds: float) -> None:
        self._virtual_time, _ = self.rank(order)
        self._served[order] = self._virtual_time + seconds
