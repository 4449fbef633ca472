from decimal import Context, Decimal

import numpy as np
import pytest


def in_onnx(values):
    helper, runtime = pytest.importorskip("onnx").helper, pytest.importorskip("onnxruntime")
    from treecli.output.export.onnx_graph import DOUBLE, Graph, column
    from treecli.output.export.onnx_log import rounded_log

    graph = Graph({"x", "y"})
    output = graph.output(rounded_log(graph, "x"), "y", DOUBLE)
    whole = helper.make_graph(graph.nodes, "log", [column("x", DOUBLE)], [output], graph.constants)
    model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    return runtime.InferenceSession(model.SerializeToString()).run(None, {"x": values})[0]


def test_the_logarithm_is_rounded_correctly():
    random = np.random.default_rng(0)
    ends = [5e-324, 3e-310, np.finfo(float).max, np.nextafter(1, 0), np.nextafter(1, 2)]
    values = np.r_[np.arange(1, 1000), np.exp(random.uniform(-700, 700, 500)), random.uniform(0.5, 2, 500), ends]
    assert in_onnx(values).tolist() == [float(Context(prec=40).ln(Decimal(each))) for each in values.tolist()]


def test_outside_its_domain_it_is_missing():
    assert np.isnan(in_onnx(np.array([0, -1, np.inf, -np.inf, np.nan]))).all()
