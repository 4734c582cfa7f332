"""The bundle, and scoring with it through ONNX Runtime."""
