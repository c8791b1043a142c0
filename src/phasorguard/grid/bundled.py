"""The test systems that come with the package."""

import tomllib
from collections import Counter
from dataclasses import replace
from functools import cache
from importlib.resources import files

from phasorguard.grid.case import Branch, Bus, Case, Generator, Load, Model, Shunt

BUNDLED = ("ieee39", "kundur", "wscc9")
_BASE_MVA = 100


@cache
def bundled_case(name: str) -> Case:
    data = tomllib.loads((files("phasorguard.grid") / "cases" / f"{name}.toml").read_text("utf-8"))
    branches = [Branch(*row) for row in data["lines"]]
    branches += [
        Branch(one, other, r, x, tap=tap, transformer=True)
        for one, other, r, x, tap in data["transformers"]
    ]
    numbers = {bus for branch in branches for bus in (branch.from_bus, branch.to_bus)}
    return Case(
        name,
        buses=tuple(Bus(number, slack=number == data["slack"]) for number in sorted(numbers)),
        branches=numbered_circuits(branches),
        generators=tuple(
            Generator(
                bus,
                mw / _BASE_MVA,
                voltage,
                mva,
                1j * reactance,
                tuple(Model(model, tuple(map(float, values))) for model, values in models.items()),
            )
            for bus, mw, voltage, mva, reactance, models in data["generators"]
        ),
        loads=tuple(Load(bus, complex(mw, mvar) / _BASE_MVA) for bus, mw, mvar in data["loads"]),
        shunts=tuple(Shunt(bus, 1j * mvar / _BASE_MVA) for bus, mvar in data.get("capacitors", ())),
    )


def numbered_circuits(branches: list[Branch]) -> tuple[Branch, ...]:
    """Give parallel branches the circuit ids 1, 2, and so on."""
    seen: Counter[frozenset[int]] = Counter()
    numbered = []
    for branch in branches:
        ends = frozenset((branch.from_bus, branch.to_bus))
        seen[ends] += 1
        numbered.append(replace(branch, circuit=str(seen[ends])))
    return tuple(numbered)
