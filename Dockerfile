# The targets are `cpu`, which is the default, `video` and `cuda`. See docs/installing.md.

ARG BASE=docker.io/library/debian:13-slim
ARG CUDA_IMAGE=docker.io/nvidia/cuda:13.0.1-cudnn-devel-ubuntu24.04
ARG CUDNN_IMAGE=${CUDA_IMAGE}
# The stage that `cuda` adds to. With `video`, it has FFmpeg too.
ARG CUDA_ON=runtime

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/install-packages scripts/
RUN ldconfig --print-cache >/base-libraries && scripts/install-packages
COPY . .
RUN --mount=type=cache,target=/root/.cache/ccache \
    cmake --preset release -DBOXCAR_CUDA=OFF \
 && cmake --build --preset release --target boxcar \
 && cmake --install build --prefix /out/usr --strip \
 && deploy/container/gather-libraries /base-libraries /out

FROM ${BASE} AS runtime
COPY --from=build /out/ /
RUN ldconfig \
 && useradd --uid 10001 --user-group --no-log-init --home-dir /cache boxcar \
 && install -d -m 775 -o boxcar -g root /cache
LABEL org.opencontainers.image.title=Boxcar \
      org.opencontainers.image.description="A gRPC server for object detectors" \
      org.opencontainers.image.licenses=Apache-2.0
ENV BOXCAR_HOST=0.0.0.0 HF_HOME=/cache/huggingface TORCH_HOME=/cache/torch
VOLUME /cache
WORKDIR /models
# By number, since Kubernetes cannot tell that a name is not root's.
USER 10001:10001
EXPOSE 8000 8001
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m CMD ["boxcar", "health"]
ENTRYPOINT ["boxcar"]
CMD ["serve"]

# For videos and cameras. FFmpeg's libraries are larger than all the rest.
FROM runtime AS video
USER root
RUN apt-get update \
 && apt-get install -y --no-install-recommends ffmpeg \
 && rm -rf /var/lib/apt/lists/*
USER 10001:10001

FROM ${CUDA_IMAGE} AS toolkit

FROM ${CUDNN_IMAGE} AS cudnn
COPY deploy/container/gather-cudnn /
RUN /gather-cudnn /cudnn

FROM build AS build-cuda
ARG CUDA_ARCHITECTURES=all
RUN --mount=type=cache,target=/root/.cache/ccache \
    --mount=type=bind,from=toolkit,source=/usr/local/cuda,target=/usr/local/cuda \
    --mount=type=bind,from=cudnn,source=/cudnn,target=/cudnn \
    cmake --preset release -DBOXCAR_CUDA=ON -DCUDNN_ROOT=/cudnn \
      -DBOXCAR_CUDA_ARCHITECTURES="${CUDA_ARCHITECTURES}" \
 && cmake --build --preset release --target boxcar_cuda \
 && cmake --install build --prefix /out-cuda/usr --component cuda --strip \
 && deploy/container/gather-cuda /usr/local/cuda /cudnn /out-cuda

FROM ${CUDA_ON} AS cuda
COPY --from=build-cuda /out-cuda/ /
USER root
RUN ldconfig
USER 10001:10001
ENV BOXCAR_DEVICE=cuda NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Some clusters mount the driver there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

FROM runtime AS cpu
