"""A stability model of one grid or one table, run on ONNX Runtime."""

from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import numpy as np

from phasorguard.core.errors import InputError, require_extra
from phasorguard.core.workers import ordered_map
from phasorguard.learn.model_file import ModelFile
from phasorguard.learn.scores import confusion_matrix, f1_scores
from phasorguard.stability.assessment import (
    LATER_SWING,
    MEASUREMENT_ERROR,
    NEAR_LIMIT,
    NOT_ENOUGH_DATA,
    STABLE,
    UNCERTAIN,
    UNLIKE_TRAINING,
    UNSTABLE,
    Assessment,
)
from phasorguard.stability.calibration import (
    DEFAULT,
    EXACT,
    GROUPS,
    GUARDED_TVES,
    PROBABILITY_HORIZON_S,
    QUALITIES,
    STRICT,
    Calibration,
)
from phasorguard.stability.equations import GridEquations
from phasorguard.stability.fit_check import FitCheck
from phasorguard.stability.known_faults import KnownFaults
from phasorguard.stability.table import Cases

if TYPE_CHECKING:
    from phasorguard.stability.assessor import Assessor

MOST_OUT_OF_RANGE = 0.05
_CASES_PER_CALL = 256
_FOREIGN, _RECORDED = QUALITIES.index("foreign"), GROUPS.index("recorded")


class StabilityModel:
    def __init__(self, file: ModelFile) -> None:
        self.file, self.card = file, file.card
        card = self.card
        self.columns: list[str] = card["architecture"]["columns"]
        reference: GridEquations | KnownFaults | None = None
        if "equations" in card:
            reference = GridEquations(**card["equations"])
        elif "known_faults" in card:
            reference = KnownFaults.unpacked(**card["known_faults"])
        self.check = FitCheck(self.columns, reference, card.get("fit_limits", ()))
        self.in_tables = ~self.check.recorded
        # Version 1 models of a grid have one horizon. A table's labels have their own.
        paper_s = None if self.in_tables.all() else PROBABILITY_HORIZON_S
        self.probability_horizon_s, self.horizon_s = card.get("horizons_s", (paper_s, paper_s))
        self._range = np.array(card["encoded_range"], np.float32)
        self._most_outside = MOST_OUT_OF_RANGE * self.in_tables.sum()
        groups = [Calibration.of(card["calibration"].get(name, {})) for name in GROUPS]
        self._calibrations = np.array([astuple(group) for group in groups]).T

    def __repr__(self) -> str:
        return f"StabilityModel({self.file.name!r})"

    def raw(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each case's logit, its second opinions, its position in GROUPS, and the reason, if any,
        why the model cannot judge it."""
        if x.ndim != 2 or x.shape[1] != len(self.columns) or not len(x):
            raise InputError(
                f"the cases have shape {x.shape}: give (cases, {len(self.columns)}), in the "
                "model's column order"
            )
        if len(x) > _CASES_PER_CALL:
            parts = ordered_map(self.raw, np.array_split(x, -(-len(x) // _CASES_PER_CALL)))
            return tuple(map(np.concatenate, zip(*parts, strict=True)))
        logit, quality, z, guarded = self.file.run(x=x)
        guarded = np.broadcast_to(guarded.reshape(len(x), -1), (len(x), len(GUARDED_TVES)))
        outside = ((z < self._range[0]) | (z > self._range[1])).sum(axis=1) > self._most_outside
        unlike = outside | (quality.argmax(axis=1) == _FOREIGN) | np.isnan(logit)
        group = np.where(self.check.is_recorded(x), _RECORDED, quality[:, 1] > quality[:, 0])
        misfit = self.check.reasons(x)
        return logit, guarded, group, np.where(misfit, misfit, UNLIKE_TRAINING * unlike)

    def predict(self, x: np.ndarray, strict: bool = False) -> Assessment:
        """For (cases, columns) as measured, in the order of `columns`, NaN where lost.

        "Stable" must survive any error of 1 % in the phasors, and with `strict` of 3 %.
        """
        logit, guarded, group, unknown = self.raw(x)
        calibration = Calibration(*self._calibrations[:, group])
        p_stable, verdict = calibration.probability(logit), calibration.verdict(logit)
        confirmed = guarded[:, DEFAULT] > calibration.guarded_above
        surely = confirmed & (guarded[:, STRICT] > calibration.strictly_above)
        withheld = (verdict == STABLE) & ~(surely if strict else confirmed)
        later = (guarded[:, EXACT] < 0) & (self.horizon_s != self.probability_horizon_s)
        disputed = (verdict == UNSTABLE) & surely & (guarded[:, DEFAULT] > 0)
        reason = np.select(
            [unknown > 0, verdict == UNCERTAIN, withheld & later, withheld | disputed],
            [unknown, NEAR_LIMIT, LATER_SWING, MEASUREMENT_ERROR],
        )
        p_stable[reason == NOT_ENOUGH_DATA] = np.nan
        return Assessment(p_stable, np.where(reason, UNCERTAIN, verdict), reason)

    def score(self, cases: Cases, strict: bool = False) -> dict[str, Any]:
        """`p_stable` is scored over its own horizon, and a wrong "stable" over the verdict's."""
        found, stable = self.predict(cases.x, strict), cases.stable
        f1 = np.nan_to_num(f1_scores(confusion_matrix(stable, found.p_stable > 0.5, 2)))
        return {
            "cases": len(cases),
            "unstable": int((~cases.holds).sum()),
            "accuracy": float(((found.p_stable > 0.5) == stable).mean()),
            "f1_unstable": float(f1[0]),
            "f1_stable": float(f1[1]),
            "uncertain": int((found.verdict == UNCERTAIN).sum()),
            "unstable_called_stable": int(((found.verdict == STABLE) & ~cases.holds).sum()),
            "stable_called_unstable": int(((found.verdict == UNSTABLE) & stable).sum()),
        }

    def module(self) -> "Assessor":
        """The same network as a differentiable PyTorch module."""
        require_extra("train", "A PyTorch module")
        from phasorguard.stability.assessor import Assessor

        assessor = Assessor(self.card["architecture"])
        assessor.load_state_dict(self.file.weights())
        return assessor.eval()
