"""Cut texts into blocks with a pool of datasets workers, then hand the first batch to JAX.

The workers are forked from a process that has Abseil's failure signal handler, as one that has loaded the TPU
runtime does. A worker that the pool ends with SIGTERM then prints what looks like a crash, and is not one.
With --texts short, one worker's share is less than a block, and the ragged batch raises a Python error.
"""

import argparse
import ctypes
import os
import re
import socket
import sys
from pathlib import Path
from typing import Dict, List

BLOCK = 16
Columns = Dict[str, List[List[int]]]


class HandlerOptions(ctypes.Structure):
    """absl::FailureSignalHandlerOptions."""

    _fields_ = (
        ("symbolize_stacktrace", ctypes.c_bool),
        ("use_alternate_stack", ctypes.c_bool),
        ("alarm_on_failure_secs", ctypes.c_int),
        ("call_previous_handler", ctypes.c_bool),
        ("writerfn", ctypes.c_void_p),
    )


def install_failure_handler() -> None:
    library = Path(sys.prefix, "lib", "libabsl_failure_signal_handler.so")
    # The mangled name holds Abseil's release, so it is looked up.
    symbol = re.search(rb"_ZN4absl\w+InstallFailureSignalHandler\w+", library.read_bytes())
    if not symbol:
        sys.exit(f"{library} has no InstallFailureSignalHandler")
    install = ctypes.CDLL(str(library))[symbol.group().decode()]
    install(ctypes.byref(HandlerOptions(True, True, 3, False, None)))
    print("stand-in: Abseil's own failure signal handler for the TPU runtime's, and a CPU for the TPU")


def into_blocks(examples: Dict[str, List[str]]) -> Columns:
    """Drop the tokens after the last whole block, unless there is no whole block."""
    tokens = list(" ".join(examples["text"]).encode())
    end = len(tokens) // BLOCK * BLOCK or len(tokens)
    return {"input_ids": [tokens[start : start + BLOCK] for start in range(0, end, BLOCK)]}


def preprocess(workers: int, last_text: str) -> List[List[int]]:
    import datasets

    texts = ["A sentence that fills a few blocks of tokens on its own."] * (workers - 1) + [last_text]
    dataset = datasets.Dataset.from_dict({"text": texts})
    return dataset.map(into_blocks, batched=True, num_proc=workers, remove_columns=["text"])[:]["input_ids"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--texts", choices=["long", "short"], default="long")
    options = parser.parse_args()
    install_failure_handler()
    # The data is made here. Should datasets still look for its hub, it finds a port of ours that refuses.
    with socket.socket() as no_hub:
        no_hub.bind(("127.0.0.1", 0))
        os.environ["HF_ENDPOINT"] = f"http://127.0.0.1:{no_hub.getsockname()[1]}"
        os.environ.update(HF_DATASETS_OFFLINE="1", HF_HUB_OFFLINE="1")
        rows = preprocess(options.workers, "Short." if options.texts == "short" else "Long enough. " * 4)

    # JAX starts threads, so it comes after the forks.
    import jax
    import numpy as np

    print("sum of tokens", int(jax.jit(lambda batch: batch.sum())(np.array(rows))))


if __name__ == "__main__":
    main()
