"""The CPU time that `identify` takes on each process plant's log, and the delay that it finds."""

import time

import lazyctl
from scenarios import SETS

if __name__ == "__main__":
    for scenario in {scenario.plant: scenario for scenario in reversed(SETS["process"])}.values():
        for seed in range(3):
            u, y = scenario.step_test(seed)
            began = time.process_time()
            model = lazyctl.identify(u, y, jobs=1)
            seconds, true = time.process_time() - began, scenario.env().metadata["delay"]
            print(f"{scenario.name:14}seed {seed} {seconds:5.1f} s  delay {model.delay} of {true}")
