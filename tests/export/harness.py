"""Exports a function, and runs the file in ONNX Runtime beside the function itself."""

import numpy as np
import onnx
import onnxruntime

import typedtensor as tt
from typedtensor._transforms.trees import tensors_in


class Exported:
    def __init__(self, function, inputs, folder, **options):
        self.function, self.path = function, folder / "model.onnx"
        self.signature = tt.export_onnx(function, inputs, self.path, **options)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(self.path, settings, providers=["CPUExecutionProvider"])

    @property
    def ops(self):
        return [node.op_type for node in onnx.load(self.path, load_external_data=False).graph.node]

    def run(self, *inputs):
        arrays = [np.array(x.numpy(), order="C") for x in tensors_in(inputs)]
        return self.session.run(None, dict(zip(self.signature.inputs, arrays, strict=True)))

    def check(self, *inputs, tolerance=1e-4):
        """The file must give what the function does, and the shapes that it declares."""
        expected = [x.numpy() for x in tensors_in(self.function(*inputs))]
        declared = zip(self.signature.inputs.values(), tensors_in(inputs), strict=True)
        sizes = {name: size for names, x in declared for name, size in zip(names, x.shape, strict=True)}
        for found, wanted, shape in zip(self.run(*inputs), expected, self.signature.outputs.values(), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, strict=True)
            assert all(
                sizes.get(name, n) == n if isinstance(name, str) else name == n
                for name, n in zip(shape, found.shape, strict=True)
            )
        return self
