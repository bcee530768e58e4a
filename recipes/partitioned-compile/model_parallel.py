"""Compile and run one model-parallel training step of a small GPT-Neo-shaped language model."""

import argparse
import inspect
import os
from typing import Any, Callable, Dict, List, Optional, Tuple

import numpy as np

Tree = Dict[str, Any]
VOCABULARY, LENGTH, WIDTH, HEADS, WINDOW, BATCH = 128, 16, 64, 8, 4, 8
LAYERS = ("global", "local")  # GPT-Neo alternates full and windowed attention


def choose_devices(count: int) -> List[Any]:
    """Take accelerators if there are enough, else virtual CPU devices."""
    flags = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = f"{flags} --xla_force_host_platform_device_count={count}".strip()
    import jax

    if jax.default_backend() != "cpu" and jax.local_device_count() >= count:
        return jax.local_devices()[:count]
    print("stand-in: virtual CPU devices for the cores of a TPU")
    return jax.devices("cpu")[:count]


def layout() -> Dict[str, Tuple[Tuple[int, ...], Tuple[Optional[str], ...]]]:
    """Each parameter's shape, and the mesh axis that each of its dimensions is split over."""
    table = {"tokens": ((VOCABULARY, WIDTH), ("mp", None)), "positions": ((LENGTH, WIDTH), ("mp", None))}
    block = {
        "query": ((WIDTH, WIDTH), (None, "mp")),
        "key": ((WIDTH, WIDTH), (None, "mp")),
        "value": ((WIDTH, WIDTH), (None, "mp")),
        "out": ((WIDTH, WIDTH), ("mp", None)),
        "up": ((WIDTH, 4 * WIDTH), (None, "mp")),
        "up_bias": ((4 * WIDTH,), ("mp",)),
        "down": ((4 * WIDTH, WIDTH), ("mp", None)),
    }
    return {**table, **{f"{layer}/{name}": entry for layer in LAYERS for name, entry in block.items()}}


def normalised(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(-1, keepdims=True)) / (x.var(-1, keepdims=True) + 1e-5) ** 0.5


def loss(params: Tree, tokens: np.ndarray) -> object:
    import jax
    import jax.numpy as jnp

    x = jnp.take(params["tokens"], tokens, axis=0) + params["positions"]
    distance = np.arange(LENGTH)[:, None] - np.arange(LENGTH)
    for layer in LAYERS:
        visible = (distance >= 0) & (distance < (WINDOW if layer == "local" else LENGTH))
        query, key, value = (
            (normalised(x) @ params[f"{layer}/{name}"]).reshape(BATCH, LENGTH, HEADS, -1)
            for name in ("query", "key", "value")
        )
        weights = jax.nn.softmax(jnp.where(visible, jnp.einsum("bqhd,bkhd->bhqk", query, key), -1e9))
        x += jnp.einsum("bhqk,bkhd->bqhd", weights, value).reshape(x.shape) @ params[f"{layer}/out"]
        hidden = jax.nn.gelu(normalised(x) @ params[f"{layer}/up"] + params[f"{layer}/up_bias"])
        x += hidden @ params[f"{layer}/down"]
    log_odds = jax.nn.log_softmax(normalised(x) @ params["tokens"].T)
    return -(log_odds[:, :-1] * jax.nn.one_hot(tokens[:, 1:], VOCABULARY)).sum(-1).mean()


def train_step(params: Tree, tokens: np.ndarray) -> Tree:
    import jax

    grads = jax.grad(loss)(params, tokens)
    return {name: params[name] - 0.01 * grads[name] for name in params}


def partitioned(step: Callable[..., Tree], grid: np.ndarray) -> Callable[..., Tree]:
    """Partition `step` over a (data, model) grid of devices: through pjit, or the jit that replaced it."""
    import jax

    if "in_shardings" in inspect.signature(jax.jit).parameters:
        from jax.sharding import Mesh, NamedSharding, PartitionSpec

        mesh = Mesh(grid, ("dp", "mp"))
        params = {name: NamedSharding(mesh, PartitionSpec(*axes)) for name, (_, axes) in layout().items()}
        tokens = NamedSharding(mesh, PartitionSpec("dp"))
        return jax.jit(step, in_shardings=(params, tokens), out_shardings=params)

    from jax.experimental import PartitionSpec, maps, pjit

    params = {name: PartitionSpec(*axes) for name, (_, axes) in layout().items()}

    def run(*arguments: object) -> Tree:
        with getattr(maps, "mesh", maps.Mesh)(grid, ("dp", "mp")):
            return pjit.pjit(step, (params, PartitionSpec("dp")), params)(*arguments)

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model-parallel", type=int, choices=[1, 2, 4, 8], default=8, help="of 8 devices")
    grid = np.array(choose_devices(8)).reshape(-1, parser.parse_args().model_parallel)
    random = np.random.RandomState(0)
    params = {name: random.normal(0, 0.02, shape).astype(np.float32) for name, (shape, _) in layout().items()}
    tokens = random.randint(VOCABULARY, size=(BATCH, LENGTH), dtype=np.int32)
    params = partitioned(train_step, grid)(params, tokens)
    print("mean embedding", float(np.asarray(params["tokens"]).mean()))


if __name__ == "__main__":
    main()
