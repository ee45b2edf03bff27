"""Replaces Triton's ONNX Runtime backend, which NVIDIA's PyPI build lacks. Runs in Triton's Python 3.12."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        self.input_names = [tensor["name"] for tensor in config["input"]]
        self.output_names = [tensor["name"] for tensor in config["output"]]
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")
        path = Path(arguments["model_repository"], arguments["model_version"], config["default_model_filename"])
        self.session = onnxruntime.InferenceSession(str(path), options)

    def execute(self, requests: list[object]) -> list[object]:
        inputs = {
            name: [triton.get_input_tensor_by_name(request, name).as_numpy() for request in requests]
            for name in self.input_names
        }
        batch = {name: np.concatenate(arrays) for name, arrays in inputs.items()}
        boundaries = np.cumsum([len(array) for array in inputs[self.input_names[0]]])[:-1]
        outputs = [np.split(output, boundaries) for output in self.session.run(self.output_names, batch)]
        return [
            triton.InferenceResponse([triton.Tensor(*item) for item in zip(self.output_names, arrays, strict=True)])
            for arrays in zip(*outputs, strict=True)
        ]
