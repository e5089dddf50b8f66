# For a CPU:       docker build --tag reelmill .
# For a GPU too:   docker build --tag reelmill:gpu --build-arg EXTRAS=torch .
# torch brings its own CUDA libraries, and the NVIDIA runtime brings the driver, so both have the same base.
# The full image has the C++ compiler that OpenTimelineIO needs.
FROM python:3.14 AS build
ARG EXTRAS=""
WORKDIR /source
COPY . .
RUN python -m venv /opt/reelmill \
    && /opt/reelmill/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.14-slim
COPY --from=build /opt/reelmill /opt/reelmill
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 1000 --create-home reelmill \
    && install --directory --owner reelmill --group reelmill /catalog /cache /prefect
# Prefect's server copies its pages as it starts, by default to a folder that only root can write. `video` is NVDEC.
ENV PATH=/opt/reelmill/bin:$PATH \
    XDG_CACHE_HOME=/cache \
    PREFECT_HOME=/prefect \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/tmp/prefect-ui \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video \
    DASK_DISTRIBUTED__DIAGNOSTICS__NVML=False \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PYTHONUNBUFFERED=1
USER 1000:1000
WORKDIR /home/reelmill
CMD ["reelmill", "--help"]
