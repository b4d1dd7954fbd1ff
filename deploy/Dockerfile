# From the repository's root:
#   docker build -f deploy/Dockerfile -t tilery .
#   docker build -f deploy/Dockerfile -t tilery:gpu --target gpu .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin tilery && cp target/release/tilery /tilery

FROM python:3.11-slim-bookworm AS nvidia
# The builds for CUDA 12 run under every driver from 525 on; those for CUDA 13 need 580.
RUN pip install --no-cache-dir --target /opt/cuda "nvidia-libnvcomp-cu12==6.*" "nvidia-cuda-nvrtc-cu12==12.9.*"

FROM debian:bookworm-slim AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
RUN install -d -o 10001 -g 10001 /data /cache
COPY --from=build /tilery /usr/local/bin/
USER 10001:10001
ENV TILERY_LISTEN=0.0.0.0:8080 \
    TILERY_LOG_FORMAT=json \
    XDG_DATA_HOME=/data \
    XDG_CACHE_HOME=/cache
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=5s --start-period=60s \
    CMD ["bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/8080 && printf 'GET /readyz HTTP/1.0\\r\\n\\r\\n' >&3 && head -n 1 <&3 | grep -q ' 200 '"]
ENTRYPOINT ["tilery"]
CMD ["serve"]

# The NVIDIA Container Toolkit supplies the driver. GKE only mounts it, at /usr/local/nvidia.
FROM base AS gpu
COPY --from=nvidia /opt/cuda/nvidia /opt/nvidia
ENV TILERY_GPU_LIBRARIES=/opt/nvidia/libnvcomp/lib64,/opt/nvidia/cuda_nvrtc/lib \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM base AS cpu
