"""Real races, and the flags that give each an environment in which it crashes."""

# apache/arrow#34314: an abort at exit, after reading through a Python file object.
ARROW_RACE = """
import io
import pyarrow
import pyarrow.parquet
store = io.BytesIO()
pyarrow.parquet.write_table(pyarrow.table({f"c{i}": list(range(100)) for i in range(8)}), store)
store.seek(0)
pyarrow.parquet.read_table(store)
"""
ARROW_FLAGS = "--python 3.10 --with numpy==1.26.4 --set pyarrow=11.0.0"

# numpy/numpy#28197: several threads repeat one shared array, without a GIL.
NUMPY_RACE = """
from concurrent.futures import ThreadPoolExecutor
import numpy
samples = numpy.linspace(0, 1, 12)
def stretch(_):
    for _ in range(500):
        samples.repeat(2, axis=0)
with ThreadPoolExecutor(8) as pool:
    list(pool.map(stretch, range(8)))
"""
NUMPY_FLAGS = "--python 3.13t --with numpy --set numpy=2.2.2"
