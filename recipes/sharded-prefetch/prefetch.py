"""Feed a pmap training step from a device_put_sharded prefetch queue while profiles start and stop."""

import argparse
import collections
import os
import tempfile
import threading
from typing import Any, Deque, Dict, Iterator, List

import numpy as np

Tree = Dict[str, Any]
PIXELS, HIDDEN, CLASSES = 768, 64, 10


def choose_devices(count: int) -> List[Any]:
    """Take accelerators if there are enough, else virtual CPU devices."""
    flags = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = f"{flags} --xla_force_host_platform_device_count={count}".strip()
    import jax

    if jax.default_backend() != "cpu" and jax.local_device_count() >= count:
        return jax.local_devices()[:count]
    print("stand-in: virtual CPU devices for a V100 GPU")
    return jax.devices("cpu")[:count]


def put_sharded(shards: np.ndarray, devices: List[Any]) -> object:
    import jax

    if hasattr(jax, "device_put_sharded"):
        return jax.device_put_sharded(list(shards), devices)
    # Its successor, in the releases that have dropped it.
    mesh = jax.sharding.Mesh(np.array(devices), ("batch",))
    return jax.device_put(shards, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("batch")))


def prefetched_batches(steps: int, depth: int, devices: List[Any]) -> Iterator[Tree]:
    """Keep `depth` batches on their way to the devices, ahead of the step that uses them."""
    random = np.random.RandomState(0)
    queue: Deque[Tree] = collections.deque()
    for _ in range(steps):
        images = random.rand(len(devices), 32, PIXELS).astype(np.float32)
        labels = np.eye(CLASSES, dtype=np.float32)[random.randint(CLASSES, size=images.shape[:2])]
        queue.append({"image": put_sharded(images, devices), "label": put_sharded(labels, devices)})
        if len(queue) > depth:
            yield queue.popleft()
    yield from queue


def update(params: Tree, batch: Tree) -> Tree:
    import jax

    def loss(params: Tree) -> object:
        logits = jax.nn.gelu(batch["image"] @ params["hidden"]) @ params["head"]
        return -(jax.nn.log_softmax(logits) * batch["label"]).mean()

    grads = jax.lax.pmean(jax.grad(loss)(params), "batch")
    return {name: params[name] - 0.01 * grads[name] for name in params}


def train(options: argparse.Namespace, logs: str) -> None:
    devices = choose_devices(options.devices)
    import jax

    step = jax.pmap(update, axis_name="batch", devices=devices)
    random = np.random.RandomState(1)
    params: Tree = {}
    for name, shape in (("hidden", (PIXELS, HIDDEN)), ("head", (HIDDEN, CLASSES))):
        weights = random.normal(0, 0.02, shape).astype(np.float32)
        params[name] = put_sharded(np.stack([weights] * len(devices)), devices)
    stopper = None
    for number, batch in enumerate(prefetched_batches(options.steps, options.depth, devices)):
        params = step(params, batch)
        if options.profile == "traces" and number % 10 == 2:
            if stopper:
                stopper.join()
            jax.profiler.start_trace(logs)
            # Collected on a thread of its own, so that the end of a profile overlaps steps and transfers.
            stopper = threading.Timer(0.01, jax.profiler.stop_trace)
            stopper.start()
    if stopper:
        stopper.join()
        if not os.listdir(logs):
            raise RuntimeError("no profile was written")
    print("weight norm", float(np.linalg.norm(np.asarray(params["head"]))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=8)
    parser.add_argument("--depth", type=int, default=2, help="batches to prefetch")
    parser.add_argument("--profile", choices=["traces", "none"], default="traces")
    parser.add_argument("--steps", type=int, default=30)
    with tempfile.TemporaryDirectory() as logs:
        train(parser.parse_args(), logs)


if __name__ == "__main__":
    main()
