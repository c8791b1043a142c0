"""What just happened on the grid, from PMU data."""

from importlib import import_module
from typing import Any

from phasorguard.core.errors import require_extra

# Loaded on first use, so that importing the package and starting the command stay quick.
_HOMES = {
    "detect.analyze": "analyze",
    "verdicts.assess": "assess",
    "detect.thresholds": "calibrate",
    "detect.findings": "Findings",
    "detect.limits": "Limits",
    "detect.purified": "purify_recording",
    "attacks.run": "attack",
    "auditing.certify": "certify",
    "auditing.run": "audit",
    "core.errors": "InputError",
    "core.finding": "Finding",
    "core.recording": "Recording",
    "events.training.train": "train_events",
    "explain.find_modes": "modes Modes",
    "grid.case": "Case",
    "grid.powerflow": "power_flow",
    "io.dataset": "load_dataset",
    "io.read": "read draft_map",
    "models": "load_model",
    "detect.info": "info",
    "demonstration": "demo",
    "events.training.from_arrays": "dataset_from_arrays",
    "events.training.from_log": "dataset_from_log",
    "io.archive": "Archive",
    "io.write": "write_recording",
    "live.monitor": "monitor",
    "live.replay": "replay",
    "report.page": "write_report",
    "simulate.cases": "load_case",
    "simulate.events.dataset": "simulate_events",
    "simulate.run": "simulate_run Simulation",
    "simulate.scenario": (
        "Scenario BusFault LineFault LineTrip GeneratorTrip LoadStep SetPointStep Forcing LoadModel"
    ),
    "simulate.stability.dataset": "simulate_stability",
    "simulate.stability.protocol": "Protocol",
    "simulate.stability.screen": "screen",
    "stability.selector": "RoughSetSelector",
    "stability.table": "read_cases",
    "stability.training.train_stability": "train_stability",
    "stability.training.tuning": "tune",
    "papers.purification.reproduce": "reproduce_purification",
    "papers.stability.reproduce": "reproduce_stability",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}
_NEED_TRAIN = (
    "attack",
    "audit",
    "certify",
    "purify_recording",
    "train_events",
    "train_stability",
    "tune",
    "RoughSetSelector",
    "reproduce_purification",
    "reproduce_stability",
)
__all__ = sorted(_HOME_OF.keys() - _NEED_TRAIN)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'phasorguard' has no attribute {name!r}")
    if name in _NEED_TRAIN:
        require_extra("train", f"phasorguard.{name}")
    return getattr(import_module(f"phasorguard.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOME_OF)
