"""An ordered host callback runs on a mesh of two CPU devices, then on one device."""

import os

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"

import jax
import numpy as np
from jax.experimental import io_callback
from jax.experimental.shard_map import shard_map
from jax.sharding import Mesh, PartitionSpec


def log_and_double(values: jax.Array) -> jax.Array:
    io_callback(lambda _: None, None, values, ordered=True)
    return values * 2


rows = PartitionSpec("rows")
grid = Mesh(np.array(jax.devices()), ("rows",))
data = np.arange(6, dtype=np.float32)
spread = shard_map(log_and_double, mesh=grid, in_specs=rows, out_specs=rows)
jax.jit(spread)(data).block_until_ready()
jax.jit(log_and_double)(data).block_until_ready()
print("ok")
