"""What `import lazyctl` loads."""

import subprocess
import sys

HEAVY = {"control", "gymnasium", "lazyctl_envs", "matplotlib", "pandas", "sklearn"}


def test_importing_loads_no_heavy_package():
    script = "import sys, lazyctl; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "lazyctl.reports" in loaded
    assert not loaded & HEAVY
