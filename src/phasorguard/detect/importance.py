"""The order in which findings deserve attention."""

from phasorguard.core.finding import Finding

_CRITICAL_SIZES = {
    "dip_percent": 10,
    "rise_percent": 10,
    "step_percent": 10,
    "deviation_mhz": 500,
    "amplitude_voltage_percent": 5,
    "amplitude_mhz": 250,
    "amplitude_mw": 500,
    "amplitude_pu": 5,
}
"""What makes sizes of different kinds comparable. An amplitude is half of its swing."""


def relative_size(finding: Finding) -> float:
    """1 is a change of 10 % in voltage, 0.5 Hz in frequency, or a swing of 1,000 MW."""
    return max(abs(finding.size.get(name, 0)) / size for name, size in _CRITICAL_SIZES.items())


def importance(finding: Finding) -> tuple[int, float]:
    """The more severe is the more important, and then the larger."""
    return finding.rank, relative_size(finding)
