"""What a planner should know of a case before trusting a run of it."""

from dataclasses import dataclass

from phasorguard.grid.stored_solution import StoredSolutionGap
from phasorguard.simulate.undamped import UndampedMode

_MOST_MODES_SHOWN = 3


@dataclass(frozen=True)
class StartReport:
    stored_solution_gap: StoredSolutionGap | None
    """Of the power flow at the file's own load. None if there is nothing to compare."""
    adjustments: tuple[str, ...]
    """Each model whose limits were widened, or whose parameters otherwise changed, to start."""
    undamped_modes: tuple[UndampedMode, ...]

    @property
    def lines(self) -> list[str]:
        gap, modes = self.stored_solution_gap, self.undamped_modes
        lines = [str(gap) if gap else "there is no stored solution to compare the power flow with"]
        lines += self.adjustments or ["no limit was widened"]
        lines += [f"undamped mode: {mode}" for mode in modes[:_MOST_MODES_SHOWN]]
        if more := len(modes[_MOST_MODES_SHOWN:]):
            lines.append(f"at least {more} more {'mode is' if more == 1 else 'modes are'} undamped")
        return lines if modes else [*lines, "no undamped mode was found"]

    def __str__(self) -> str:
        return "\n".join(self.lines)
