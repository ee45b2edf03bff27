#!/usr/bin/env bash
# Starts the real tritonserver from .tools/triton (see `make triton`). Arguments go to it.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
environment=$(dirname "$here")/.tools/triton
evaluate() { "$environment/bin/python" -c "import sys, sysconfig; print($1)"; }
packages=$(evaluate 'sysconfig.get_path("purelib")')
server=$packages/pytriton/tritonserver
backends=$environment/backends

if [ ! -d "$backends" ]; then
  mkdir -p "$backends/python" "$backends/onnxruntime"
  cp -r "$server"/backends/python/* "$backends/python/"
  install "$server/python_backend_stubs/$(evaluate 'sysconfig.get_python_version()')/triton_python_backend_stub" "$backends/python/"
fi
cp -u "$here/onnxruntime_backend.py" "$backends/onnxruntime/model.py"

# The stub finds its packages through the first python on PATH.
export PATH=$environment/bin:$PATH
LD_LIBRARY_PATH=$(evaluate 'sysconfig.get_config_var("LIBDIR")'):$packages/nvidia_pytriton.libs
export LD_LIBRARY_PATH
exec "$server/bin/tritonserver" --backend-directory "$backends" --disable-auto-complete-config \
  --http-address 127.0.0.1 --grpc-address 127.0.0.1 --metrics-address 127.0.0.1 \
  --grpc-http2-min-recv-ping-interval-without-data=5000 "$@"
