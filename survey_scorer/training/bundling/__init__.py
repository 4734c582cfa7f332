"""From a trained stack to a bundle: the ONNX export and the model card."""
