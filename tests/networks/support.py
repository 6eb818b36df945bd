"""Small ONNX models, written out or drawn at random."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator


class Model:
    """`m.Conv(x, m.weight(4, 2, 3, 3), pads=[1] * 4)` adds a node, and gives the name of its output."""

    def __init__(self, *shape, seed=0):
        self.rng = np.random.default_rng(seed)
        self.x, self.shape, self.nodes, self.constants = "x", shape, [], []

    def constant(self, value):
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(value), f"w{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, *shape):
        return self.constant((self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32))

    def __getattr__(self, op):
        def add(*inputs, name=None, **attributes):
            output = f"t{len(self.nodes)}"
            names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            self.nodes.append(onnx.helper.make_node(op, names, [output], name, **attributes))
            return output

        return add

    def proto(self, *outputs):
        source = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)
        results = [onnx.helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, []) for y in outputs]
        graph = onnx.helper.make_graph(self.nodes, "test", [source], results, self.constants)
        return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)])

    def inputs(self):
        return np.random.default_rng(1).normal(size=self.shape).astype(np.float32)

    def reference(self, y):
        return ReferenceEvaluator(self.proto(y)).run(None, {"x": self.inputs()})[0]

    def conv(self, x, channels, filters, size=3, group=1, **attributes):
        weights = self.weight(filters, channels // group, size, size)
        return self.Conv(x, weights, self.weight(filters), pads=[size // 2] * 4, group=group, **attributes)

    def linear(self, x, inputs, outputs, **attributes):
        return self.Gemm(x, self.weight(outputs, inputs), self.weight(outputs), transB=1, **attributes)


def residual_cnn(batch, side=6, channels=4):
    m = Model(batch, 2, side, side)
    x = m.Relu(m.conv(m.x, 2, channels, name="stem"))
    y = m.conv(
        m.Relu(m.conv(x, channels, channels, name="block/first")), channels, channels, name="block/second"
    )
    pooled = m.MaxPool(m.Relu(m.Add(x, y)), kernel_shape=[2, 2], strides=[2, 2])
    return m, m.linear(m.Flatten(pooled), channels * (side // 2) ** 2, 5, name="head")


def _image_layer(m, x, shape):
    def pick(*options):
        return options[m.rng.integers(len(options))]

    n, c, h, w = shape
    filters = pick(1, 3, 4, 6, 10)
    layers = [
        lambda: m.Relu(m.conv(x, c, filters, pick(1, 3), strides=[pick(1, 2), pick(1, 2)])),
        lambda: m.conv(x, c, c * pick(1, 2), group=pick(c, 2 - c % 2)),
        lambda: m.Add(x, m.conv(m.Relu(m.conv(x, c, filters)), filters, c, pick(1, 3))),
        lambda: m.MaxPool(x, kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1]),
        lambda: m.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=pick(0, 1)),
        lambda: m.Concat(x, m.conv(x, c, filters), axis=1),
        lambda: m.Mul(x, m.Sigmoid(m.conv(m.GlobalAveragePool(x), c, c, 1))),
        lambda: m.Transpose(x, perm=pick([0, 2, 1, 3], [0, 3, 2, 1], [0, 1, 3, 2])),
        lambda: m.Reshape(x, pick([n, c * h, 1, w], [n, w, c, h], [n, 1, c, h * w])),
        lambda: m.Slice(x, [-1], [-99], [pick(1, 2, 3)], [pick(-1, -2)]),
        lambda: m.Pad(x, [0, 1, 0, 1, 0, 0, 1, 1]),
        lambda: m.Add(m.MatMul(x, m.weight(w, filters)), m.weight(filters)),
        lambda: m.MatMul(m.Softmax(m.MatMul(x, m.Transpose(x, perm=[0, 1, 3, 2]))), x),
        lambda: m.Tile(m.Gather(x, [h - 1, 0], axis=2), [1, pick(1, 2), 1, 1]),
        lambda: m.Sub(x, m.ReduceMax(x, [pick(0, 1, 3)])),
    ]
    return pick(*layers)()


def random_network(seed, batch=3):
    rng = np.random.default_rng(seed)
    m = Model(batch, *(int(rng.choice(sizes)) for sizes in ([1, 3, 4, 8], [2, 5, 6], [3, 4, 7])), seed=seed)
    y, shape = m.x, m.shape
    for _ in range(rng.integers(2, 5)):
        y = _image_layer(m, y, shape)
        shape = m.reference(y).shape
    return m, m.linear(m.Flatten(y), int(np.prod(shape[1:])), 6) if seed % 2 else y
