"""Turning a trained stack into a bundle: the ONNX export and the model card."""
