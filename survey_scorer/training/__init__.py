"""Keras networks, labels, splits, evaluation and ONNX export."""
