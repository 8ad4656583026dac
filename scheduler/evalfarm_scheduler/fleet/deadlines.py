"""How long the scheduler waits for workers. Each deadline grows with the delay that has been measured."""

from __future__ import annotations

LONGEST_DELAY = 60.0

_USUAL_DELAY = 1.0
_HALF_LIFE_SECONDS = 120.0


class Deadlines:
    """A slow scheduler, broker or worker makes these longer, so that slow is not taken for dead."""

    def __init__(self) -> None:
        self._delay = self._decayed_at = 0.0

    def measured(self, seconds: float) -> None:
        """A batch took this long to be acknowledged, or a worker this long between two heartbeats."""
        self._delay = max(self._delay, min(LONGEST_DELAY, seconds - _USUAL_DELAY))

    def tick(self, now: float) -> None:
        self._delay *= 0.5 ** ((now - self._decayed_at) / _HALF_LIFE_SECONDS)
        self._decayed_at = now

    @property
    def start(self) -> float:
        """A batch that no worker has started by then has expired."""
        return 2.5 + 2 * self._delay

    @property
    def grace(self) -> float:
        """How late a heartbeat may be."""
        return 1.5 + self._delay

    @property
    def alive(self) -> float:
        """A worker that has been silent for longer is sent no work."""
        return 2.0 + self._delay

    @property
    def silence(self) -> float:
        """A worker that has been silent for longer, while others were heard, has lost its calls."""
        return 10.0 + 2 * self._delay

    @property
    def abandon(self) -> float:
        """Takes the place of `silence` when no worker at all is heard."""
        return 30.0 + 3 * self._delay
