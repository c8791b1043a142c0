"""Names that follow one vendor's fixed pattern: SEL's quantities and openPDC's point tags."""

import re

from phasorguard.io.series import Channel

SEL_PHASOR = re.compile(
    r"(?<![a-z0-9])(?P<kind>[vi])(?P<phase>ab|bc|ca|[abcngs012])(?P<circuit>[a-z]?)(?P<pm>pm)"
    r"(?:[\s_:.\-]*(?P<part>magnitude|mag|angle|ang|real|imag(?:inary)?|[mari]))?(?![a-z])",
    re.IGNORECASE,
)
"""Such as I1WPMA: current, positive sequence, terminal W, synchrophasor, angle."""

_POINT_TAG = re.compile(
    r"(?P<device>[^:]+?)(?:-(?P<circuit>[^:\-]+))?:"
    r"(?P<vendor>(?![VI](?:RM|PO|RE)|AMP|DIF)[A-Z?]{3})?(?P<signal>[VI]H?|DF|F|S|[AD]V?\d+)"
)
"""Such as GPA_SHELBY-PA1:ABBVH: company and device, phasor, the vendor's three letters, signal."""
_SIGNAL_REFERENCE = re.compile(r"(?P<device>.+)-(?P<signal>P[MA](?P<number>\d+)|SF|DF|[AD]V\d+)")
"""Such as SHELBY-PM1, which does not say whether it is a voltage or a current."""
_SIGNALS = {"V": "vm", "VH": "va", "I": "im", "IH": "ia", "F": "f", "S": "status", "SF": "status"}
_SIGNALS |= {"PM": "magnitude", "PA": "angle"}


def from_vendor_name(name: str) -> Channel | None:
    """The quantity is empty for a signal that is known and not used."""
    if sel := SEL_PHASOR.search(name):
        rest = f"{name[: sel.start()].rstrip(' _:.-')} {name[sel.end() :].lstrip(' _:.-')}"
        quantity = sel["kind"].lower() + (sel["part"] or "m")[0].lower()
        phase, circuit = sel["phase"].lower(), sel["circuit"].upper()
        # Here digits are always sequences, G is the ground current and S the synchronism check.
        phase = {"1": "+", "2": "-", "0": "z", "g": "z", "s": "z"}.get(phase, phase)
        return Channel(rest.strip(), quantity, "", phase, circuit)
    tag = _POINT_TAG.fullmatch(name)
    if tag and (tag["signal"][-1] == "H" or _is_numbered(tag["circuit"]) or _has_vendor(tag)):
        quantity, device, circuit = _SIGNALS.get(tag["signal"], ""), tag["device"], tag["circuit"]
        if _is_numbered(circuit):
            return Channel(device, quantity, phase=f"#{circuit[2:]}")
        if quantity in ("f", "status") or not circuit:
            return Channel(name.partition(":")[0], quantity)
        return Channel(device, quantity, circuit=circuit)
    if reference := _SIGNAL_REFERENCE.fullmatch(name):
        phase = f"#{reference['number']}" if reference["number"] else ""
        return Channel(reference["device"], _SIGNALS.get(reference["signal"][:2], ""), phase=phase)
    return None


def _is_numbered(circuit: str | None) -> bool:
    return bool(re.fullmatch(r"P[MA]\d+", circuit or ""))


def _has_vendor(tag: re.Match[str]) -> bool:
    return bool(tag["vendor"]) and tag["device"].isupper() and " " not in tag["device"]
