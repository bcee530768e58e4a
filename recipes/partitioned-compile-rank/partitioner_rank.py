"""Hand XLA's partitioner a tile assignment whose rank is lower than its operand's, or matches it."""

import argparse
import os

DEVICES = 8
TILINGS = {"low-rank": [DEVICES], "matching": [DEVICES, 1]}


def compile_doubling(tiling: str) -> None:
    import numpy as np
    from jaxlib import xla_client as xc

    sharding = xc.OpSharding()
    sharding.type = xc.OpSharding.Type.OTHER
    sharding.tile_assignment_dimensions = TILINGS[tiling]
    sharding.tile_assignment_devices = list(range(DEVICES))

    builder = xc.XlaBuilder("double")
    builder.set_sharding(sharding)
    operand = xc.ops.Parameter(builder, 0, xc.Shape.array_shape(np.dtype("f4"), (64, 32)))
    builder.clear_sharding()
    program = builder.build(xc.ops.Add(operand, operand))

    options = xc.CompileOptions()
    options.num_partitions = DEVICES
    options.executable_build_options.use_spmd_partitioning = True
    options.device_assignment = xc.DeviceAssignment.create(np.arange(DEVICES).reshape(1, DEVICES))
    client = xc.make_cpu_client()
    if "XlaComputation" not in client.compile.__doc__:  # later releases compile MLIR only
        program = xc._xla.mlir.xla_computation_to_mlir_module(program)
    client.compile(program, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiling", choices=sorted(TILINGS), default="low-rank")
    options = parser.parse_args()
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={DEVICES}"
    print("stand-in: virtual CPU devices for the cores of a TPU")
    compile_doubling(options.tiling)
    print("compiled")


if __name__ == "__main__":
    main()
