# From the top of the checkout:
#
#     docker build -f deploy/Dockerfile --target cpu -t survey-scorer:cpu .
#     docker build -f deploy/Dockerfile --target gpu -t survey-scorer:gpu .
#     docker build -f deploy/Dockerfile --target train-gpu -t survey-scorer:train-gpu .

# All images share this layer, so their versions of Python, Dask and this package are the same.
FROM python:3.11-slim-bookworm AS base
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[s3]"
# Any user can then keep numba's cache of compiled kernels.
ENV HOME=/tmp
WORKDIR /tmp
ENTRYPOINT ["survey-scorer"]
CMD ["--help"]

# CUDA and cuDNN come as Python packages, to match ONNX Runtime. The host supplies the driver.
FROM base AS gpu
RUN --mount=type=bind,target=/source HOME=/root \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[s3,gpu]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001

# TensorFlow needs another version of CUDA, so this image trains on GPUs and scores on CPUs.
FROM base AS train-gpu
RUN --mount=type=bind,target=/source HOME=/root \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[s3,train-gpu]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001

FROM base AS cpu
USER 10001
