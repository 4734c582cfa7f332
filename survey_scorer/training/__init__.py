"""Training an ensemble of Keras networks, and exporting it as a bundle.

`train.py` has the steps in order. A section number is one of the paper, Zammit & Zarb Adami 2024.
"""

import os

# TensorFlow reads these once, so they are set before any module here imports it. Work is spread
# by Dask, and one thread a process also keeps sums in one order, which makes a seed repeatable.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
os.environ.setdefault("TF_DETERMINISTIC_OPS", "1")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["KERAS_BACKEND"] = "tensorflow"
