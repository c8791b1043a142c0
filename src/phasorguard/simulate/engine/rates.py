"""One evaluation of the grid's equations: sources, network, devices, swing."""

import numpy as np

from phasorguard.core.compiled import kernel
from phasorguard.simulate.engine.lanes import inline, rows_at, sine_and_cosine, total, where
from phasorguard.simulate.engine.program import Circuit, Program
from phasorguard.simulate.engine.signals import signals_at
from phasorguard.simulate.engine.solution import call_devices, solve_network


@kernel
def evaluate(program: Program, circuit: Circuit, state: np.ndarray, rate: np.ndarray) -> None:
    """Fill `rate` and the voltages. The state starts with each machine's angle and speed."""
    x, dx, rotors = rows_at(state, 0), rows_at(rate, 0), program.rotors
    call_devices(program, circuit, 0, program.injecting, x, dx)
    for k in range(len(rotors)):
        g = signals_at(circuit.fixed, rotors[k])
        sin, cos = sine_and_cosine(x[2 * k])
        e_re, e_im = g.ed * sin + g.eq * cos, g.eq * sin - g.ed * cos
        g.sin, g.cos, g.e_re, g.e_im, g.speed = sin, cos, e_re, e_im, x[2 * k + 1]
        g.source_re = g.online * (g.y_re * e_re - g.y_im * e_im)
        g.source_im = g.online * (g.y_re * e_im + g.y_im * e_re)
    solve_network(program, circuit, x, dx)
    for k in range(len(rotors)):
        g = signals_at(circuit.fixed, rotors[k])
        scale = g.online * g.to_machine_base
        drop_re, drop_im = scale * (g.e_re - g.v_re), scale * (g.e_im - g.v_im)
        i_re, i_im = g.y_re * drop_re - g.y_im * drop_im, g.y_re * drop_im + g.y_im * drop_re
        g.i_re, g.i_im = i_re, i_im
        g.te, g.pe = g.e_re * i_re + g.e_im * i_im, g.v_re * i_re + g.v_im * i_im
    call_devices(program, circuit, program.following, len(program.calls), x, dx)
    if circuit.slips:
        _share_island_speeds(program, circuit)
    for k in range(len(rotors)):
        g = signals_at(circuit.fixed, rotors[k])
        braking = g.te + g.damping * g.speed + g.slip_damping * (g.speed - g.island_speed)
        dx[2 * k] = g.online * g.nominal_rad_s * g.speed
        dx[2 * k + 1] = g.online * g.inverse_2h * (g.pm + g.torque - braking)


@inline
def _share_island_speeds(program: Program, circuit: Circuit) -> None:
    """Give each machine the speed of its island's centre of inertia."""
    for island in range(1, circuit.islands + 1):
        momentum = inertia = 0 * signals_at(circuit.fixed, 0).island
        for row in program.rotors:
            g = signals_at(circuit.fixed, row)
            momentum += where(g.island == island, g.inertia_share * g.speed, 0)
            inertia += where(g.island == island, g.inertia_share, 0)
        if program.packed:
            momentum, inertia = total(momentum), total(inertia)
        speed = where(inertia > 0, momentum / inertia, 0)
        for row in program.rotors:
            g = signals_at(circuit.fixed, row)
            g.island_speed = where(g.island == island, speed, g.island_speed)
