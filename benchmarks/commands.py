"""Time commands and environments from start to end, at a small size and at ten times that."""

import subprocess
import sys
import tempfile
import time

from timing import table

#: A process reports its own peak. `getrusage` would count its parent's too.
MEASURED = """
import contextlib, sys
with contextlib.suppress(SystemExit):
    {}
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], file=sys.stderr)
"""
STEPS = (
    "import gymnasium; env = gymnasium.make_vec('pex_gym:{}-v0', {{n}}); env.reset(seed=0); "
    "[env.step(env.action_space.sample()) for _ in range({})]"
)
#: What is shown, its smaller size N if it has one, and its Python if it is no command. Later ones read earlier runs.
JOBS = [
    ("pex --help", None, None),
    ("pex check", None, None),
    ("pex examine --agents {n} --out run{n}", 1, None),
    ("pex examine --scene paper --search reinforce-paper --region none --agents {n} --budget {n}0", 32, None),
    ("pex report run{n}", 1, None),
    ("pex replay run{n} --budget 100", 1, None),
    ("pex export run10 --samples {n} --out set{n}0", 5, None),
    ("pex evaluate set{n}", 50, None),
    ("pex evaluate set500/coco.json --limit {n} --twins {n}", 15, None),
    ("pex examine --scene set{n}/coco.json --agents 2 --region none", 50, None),
    ("pex examine --like set{n}/coco.json --agents 2 --region none", 50, None),
    ("`pex_gym.evaluate` on N pictures", 50, "import pex_gym; pex_gym.evaluate('set{n}')"),
    ("`PoseExaminer-v0`, N copies, 10 steps", 8, STEPS.format("PoseExaminer", 10)),
    ("`FailureDiscovery-v0`, N copies, 100 steps", 8, STEPS.format("FailureDiscovery", 100)),
]


def measure(code, folder):
    start = time.perf_counter()
    command = [sys.executable, "-c", MEASURED.format(code)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert not done.returncode and "error:" not in done.stderr, done.stderr
    return f"{time.perf_counter() - start:.1f} s, {int(done.stderr.split()[-1]) / 1024:,.0f} MB"


def time_commands():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, size, script in JOBS:
            code = script or f"from pex_gym.cli.main import main; main({name.split()[1:]})"
            sizes = [size, 10 * size] if size else [None]
            cells = [measure(code.format(n=n), folder) for n in sizes]
            shown = name if script else f"`{name.partition(' --out')[0].format(n='N').replace('N0', '10N')}`"
            rows.append([shown, str(size or ""), *cells, ""][:4])
            print(*rows[-1], file=sys.stderr, flush=True)
    table(["With warm caches", "N", "At N", "At 10N"], rows)
