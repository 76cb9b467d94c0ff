"""Settings under study."""

from lazyctl.kernels.struct import Struct


class Tuning(Struct):
    motion_length: float = 0.2
    motion_cap: float = 1.0
    white: float = 1.8
    biased: float = 0.08
    forget: float = 0.17
    floor: float = 0.07
    load_walk: float = 0.0001
    bias_walk: float = 7e-05
    state_walk: float = 1e-3
    load_jump: float = 0.12
    load_odds: float = 0.01
    offset_jump: float = 0.09
    offset_odds: float = 0.001
    calm: float = 10.0
    trust_rate: float = 0.04
    noise_rate: float = 0.025
    thin: float = 0.1
    thin_noise: float = 2.0
    disagree: float = 1000000000.0
    smooth_e: float = 0.025
    smooth_u: float = 0.005
    move: float = 0.115
    stop: float = 0.01
    caution: float = 3.0
    steady: float = 0.3
    change: float = 30.0
    slack: float = 2.2
    wary: float = 60.0
    young: float = 1.3
    rest: float = 6.0
    cap: float = 16.0
    memory: float = 0.2
    quad: float = 0.06
    unload: float = 0.0
    shy: float = 0.0
    keep: float = 1.0
    one: float = 0.02
    novel: float = 0.3
    wander: float = 0.3
    leak: float = 0.07
    smooth: float = 0.6
    skip: float = 1.0
    jumps: float = 0.0
    start: float = 0.02
    a: float = 3.0
    b: float = 3.0
    c: float = 0.001
    d: float = 0.2
