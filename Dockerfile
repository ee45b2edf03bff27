# Targets: `service` (the default) and `triton`. `--build-arg EXTRAS=gpu,mesh,text` runs the models on CUDA in process.
ARG PYTHON_IMAGE=python:3.14-slim-trixie
ARG TRITON_IMAGE=nvcr.io/nvidia/tritonserver:24.10-py3

FROM ${TRITON_IMAGE} AS triton
COPY model_repository /models
USER 10001:10001
EXPOSE 8000 8001 8002
ENTRYPOINT ["tritonserver", "--model-repository=/models", "--disable-auto-complete-config", \
    "--grpc-http2-min-recv-ping-interval-without-data=5000"]
CMD ["--model-config-name=gpu"]

FROM ${PYTHON_IMAGE} AS build
ARG EXTRAS=mesh,text,triton
WORKDIR /source
COPY pyproject.toml constraints.txt gpu-excludes.txt README.md ./
COPY serving serving
COPY training training
COPY export export
COPY model_repository model_repository
RUN python3 -m pip install --no-cache-dir uv==0.14.1 \
    && python3 -m uv venv --python python3 /opt/rigatino \
    && case ",${EXTRAS}," in *,gpu,*) export UV_EXCLUDE=gpu-excludes.txt ;; esac \
    && python3 -m uv pip install --python /opt/rigatino --no-cache --compile-bytecode \
        --constraints constraints.txt ".[${EXTRAS}]" \
    && ln -s /opt/rigatino/lib/python3.*/site-packages/rigatino/model_repository /opt/rigatino/models

FROM ${PYTHON_IMAGE} AS service
COPY --from=build /opt/rigatino /opt/rigatino
# A volume that is mounted here for jobs inherits this owner.
RUN install -d -o 10001 -g 10001 /var/lib/rigatino
# Only /tmp has to be writable.
ENV PATH=/opt/rigatino/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
EXPOSE 3000
ENTRYPOINT ["rigatino"]
CMD ["serve", "--host", "0.0.0.0"]
