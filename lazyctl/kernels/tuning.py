"""Settings under study."""

from lazyctl.kernels.struct import Struct


class Tuning(Struct):
    motion_length: float = 0.3
    motion_cap: float = 1.0
    white: float = 1.0
    biased: float = 0.3
    forget: float = 0.1
    floor: float = 0.1
    load_walk: float = 3e-4
    bias_walk: float = 1e-4
    state_walk: float = 1e-3
    load_jump: float = 0.07
    load_odds: float = 0.01
    offset_jump: float = 0.05
    offset_odds: float = 0.001
    calm: float = 10.0
    trust_rate: float = 0.05
    noise_rate: float = 0.02
    thin: float = 0.05
    thin_noise: float = 2.0
    disagree: float = 9.0
    smooth_e: float = 0.03
    smooth_u: float = 0.005
    move: float = 0.15
    stop: float = 0.01
    caution: float = 3.0
    steady: float = 0.3
    change: float = 15.0
    slack: float = 2.0
    wary: float = 0.0
    young: float = 0.0
    rest: float = 10.0
    cap: float = 16.0
    memory: float = 0.2
    quad: float = 0.0
    unload: float = 0.0
    shy: float = 0.0
    keep: float = 1.0
    a: float = 0.0
    b: float = 0.0
    c: float = 0.0
    d: float = 0.0
