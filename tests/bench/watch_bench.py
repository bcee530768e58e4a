"""What `watch` costs a job. The argument is a Python that has torch and numpy."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from rig import BINARY, timed

PAIRS = 5
TRAINING = """
import time, torch
data = torch.utils.data.TensorDataset(torch.randn(8192, 512), torch.randint(10, (8192,)))
loader = torch.utils.data.DataLoader(data, batch_size=128, shuffle=True, num_workers=2)
model = torch.nn.Sequential(torch.nn.Linear(512, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 10))
optimizer = torch.optim.Adam(model.parameters())
start = time.monotonic()
for epoch in range(8):
    for inputs, labels in loader:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        print(epoch, loss.item(), flush=True)
print(time.monotonic() - start)
"""


def training(python, watch):
    def seconds(*prefix):
        return float(timed([*prefix, python, "-c", TRAINING])[1].split()[-1])

    ratios = [seconds(*watch) / seconds() for _ in range(PAIRS)]
    print(f"under watch: {statistics.median(ratios):.3f} times ({min(ratios):.3f} to {max(ratios):.3f})")


def flood(watch, results):
    job = ["sh", "-c", "yes 'one more line of a log' | head -c 10000000000; kill -SEGV $$"]
    watcher = subprocess.Popen([*watch, *job], stdout=subprocess.PIPE)
    subprocess.run(["cat"], stdin=watcher.stdout, stdout=subprocess.DEVNULL)
    usage = os.wait4(watcher.pid, 0)[2]
    stored = sum(path.stat().st_size for path in results.rglob("*") if path.is_file())
    print(f"10 GB of output: {stored / 1e6:.1f} MB stored, {usage.ru_maxrss / 1024:.0f} MB of memory")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        command = [BINARY, "watch", "--results", temporary, "--"]
        flood(command, Path(temporary))
        training(sys.argv[1], command)
