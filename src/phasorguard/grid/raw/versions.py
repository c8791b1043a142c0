"""The order of the sections and of their fields in each RAW version."""

import re

VERSIONS = range(30, 37)

_HEADINGS = {
    "substation": "SUBSTATION",
    "system-wide": "SYSTEM.?WIDE",
    "rating set": "RATING",
    "load type": "LOAD TYPE",
    "voltage droop": "DROOP",
    "interface element": "INTERFACE ELEMENT",
    "interface": "INTERFACE",
    "multi-terminal DC": "MULTI.?TERM",
    "two-terminal DC": "(TWO|2).?TERM",
    "VSC DC": "VSC|VOLTAGE SOURCE",
    "impedance correction": "CORR",
    "multi-section line": "MULTI.?SECT",
    "inter-area transfer": "INTER.?AREA",
    "fixed shunt": "FIXED",
    "switched shunt": "SWITCHED",
    "switching device": "SWITCHING",
    "induction machine": "INDUCTION",
    "FACTS": "FACTS",
    "GNE": r"\bGNE",
    "branch": "BRANCH",
    "transformer": "TRANSFORMER",
    "generator": "GENERATOR",
    "load": "LOAD",
    "bus": "BUS",
    "area": "AREA",
    "zone": "ZONE",
    "owner": "OWNER",
}
"""How comments name the sections. The first match counts."""


def section_named(comment: str) -> str | None:
    return next((name for name, words in _HEADINGS.items() if re.search(words, comment)), None)


def section_order(version: int) -> list[str]:
    sections = (
        ("bus", True), ("load", True), ("fixed shunt", version >= 31),
        ("voltage droop", version >= 36), ("generator", True), ("rating set", version >= 36),
        ("branch", True), ("switching device", version >= 34), ("transformer", True),
        ("area", True), ("two-terminal DC", True), ("VSC DC", True),
        ("switched shunt", version == 30), ("impedance correction", True),
        ("multi-terminal DC", True), ("multi-section line", True), ("zone", True),
        ("inter-area transfer", True), ("owner", True), ("FACTS", True),
        ("switched shunt", version >= 31), ("GNE", version >= 31),
        ("induction machine", version >= 33), ("load type", version >= 36),
        ("interface", version >= 36), ("interface element", version >= 36),
        ("substation", version >= 34),
    )  # fmt: skip
    return [name for name, present in sections if present]


def _ratings(count: int) -> str:
    return " ".join(f"RATE{k + 1}" for k in range(count))


_MACHINE = "MBASE ZR ZX RT XT GTAP STAT RMPCT PT PB"
_OWNERS = "O1 F1 O2 F2 O3 F3 O4 F4"
_LOAD = "I ID STAT AREA ZONE PL QL IP IQ YP YQ OWNER"
_TAP_LIMITS = "RMA RMI VMA VMI NTP TAB"

_FIELDS = {
    "heading": {30: "IC SBASE REV XFRRAT NXFRAT BASFRQ"},
    "bus": {
        30: "I NAME BASKV IDE GL BL AREA ZONE VM VA",
        31: "I NAME BASKV IDE AREA ZONE OWNER VM VA",
    },
    "load": {30: _LOAD, 34: f"{_LOAD} SCALE INTRPT DGENP DGENQ DGENM"},
    "fixed shunt": {30: "I ID STAT GL BL"},
    "generator": {
        30: f"I ID PG QG QT QB VS IREG {_MACHINE} {_OWNERS} WMOD WPF",
        35: f"I ID PG QG QT QB VS IREG NREG {_MACHINE} BASLOD {_OWNERS} WMOD WPF",
    },
    "branch": {
        30: f"I J CKT R X B {_ratings(3)} GI BI GJ BJ STAT",
        34: f"I J CKT R X B NAME {_ratings(12)} GI BI GJ BJ STAT",
    },
    "switching device": {30: f"I J CKT X {_ratings(12)} STAT", 36: "I J CKT X RSETNAM STAT"},
    "transformer": {30: f"I J K CKT CW CZ CM MAG1 MAG2 NMETR NAME STAT {_OWNERS} VECGRP ZCOD"},
    "impedances": {30: "R1 X1 SBASE1 R2 X2 SBASE2 R3 X3 SBASE3"},
    "winding": {
        30: f"WINDV NOMV ANG {_ratings(3)} COD CONT {_TAP_LIMITS}",
        34: f"WINDV NOMV ANG {_ratings(12)} COD CONT {_TAP_LIMITS}",
        35: f"WINDV NOMV ANG {_ratings(12)} COD CONT NOD {_TAP_LIMITS}",
    },
    "switched shunt": {
        30: "I MODSW VSWHI VSWLO SWREM RMPCT RMIDNT BINIT",
        32: "I MODSW ADJM STAT VSWHI VSWLO SWREM RMPCT RMIDNT BINIT",
        35: "I ID MODSW ADJM STAT VSWHI VSWLO SWREG NREG RMPCT RMIDNT BINIT",
    },
    "two-terminal DC": {30: "NAME MDC RDC SETVL VSCHD VCMOD RCOMP"},
    "bridge": {30: "I NB ANMX ANMN RC XC EBAS TR TAP"},
    "VSC DC": {30: "NAME MDC RDC"},
    "VSC": {30: "I TYPE MODE DCSET ACSET ALOSS BLOSS MINLOSS"},
    "multi-terminal DC": {30: "NAME NCONV NDCBS NDCLN MDC VCONV"},
    "DC terminal": {30: "I NB ANMX ANMN RC XC EBAS TR TAP TPMX TPMN TSTP SETVL"},
    "FACTS": {30: "NAME I J MODE PDES QDES"},
    "induction machine": {
        30: "I ID STAT SC DC AREA ZONE OWNER TC BC MBASE RATEKV PC PSET",
        36: "I ID STAT SC DC AREA ZONE OWNER NAME TC BC MBASE RATEKV PC PSET",
    },
    "GNE status": {30: "STAT"},
    "node": {30: "NI NAME I STAT"},
    "node switch": {30: "NI NJ CKT NAME TYPE STAT"},
    "node terminal": {30: "I NI"},
}
"""For each kind of line, its fields as far as they are used, by the version that brought them."""


def field_names(kind: str, version: int) -> list[str]:
    return _FIELDS[kind][max(since for since in _FIELDS[kind] if since <= version)].split()
