"""Small graphs with the signatures of SAM's, so that tests need no download."""

import onnx

from rigatino_export.installation import install_graph

_HEADER = '<ir_version: 10, opset_import: ["" : 18]>'
_SAM_ENCODER = """
encoder (float[1, 3, 1024, 1024] image)
    => (float[1, 3, 256, 256] fine_embedding, float[1, 3, 1, 1] medium_embedding, float[1, 3, 1, 1] coarse_embedding) {
    fine_embedding = AveragePool<kernel_shape = [4, 4], strides = [4, 4]>(image)
    medium_embedding = GlobalAveragePool(image)
    coarse_embedding = GlobalMaxPool(image)
}"""
# The logits are those of a disk of radius 128 around each included point, less one around each excluded point.
_SAM_DECODER = """
decoder (float[1, 3, 256, 256] fine_embedding, float[1, 3, 1, 1] medium_embedding, float[1, 3, 1, 1] coarse_embedding,
         float[1, N, 2] points, int32[1, N] labels) => (float[1, 4, 256, 256] logits, float[1, 4] scores)
<float start = {1.5}, float stop = {1024}, float step = {4}, float radius = {128}, int32 zero = {0},
 float outside = {-1000}, int64[4] point_shape = {1, -1, 1, 1}, int64[2] column_shape = {256, 1}, int64[1] axis = {1},
 int64[4] logit_shape = {1, 4, 256, 256}, float[1, 4] constant_scores = {0.9, 0.9, 0.8, 0.7}> {
    xs = Range(start, stop, step)
    ys = Reshape(xs, column_shape)
    x, y = Split<axis = 2, num_outputs = 2>(points)
    point_x = Reshape(x, point_shape)
    point_y = Reshape(y, point_shape)
    dx = Sub(xs, point_x)
    dy = Sub(ys, point_y)
    dx2 = Mul(dx, dx)
    dy2 = Mul(dy, dy)
    squared = Add(dx2, dy2)
    distance = Sqrt(squared)
    disks = Sub(radius, distance)
    point_labels = Reshape(labels, point_shape)
    is_excluded = Equal(point_labels, zero)
    included_disks = Where(is_excluded, outside, disks)
    excluded_disks = Where(is_excluded, disks, outside)
    included = ReduceMax(included_disks, axis)
    excluded = ReduceMax(excluded_disks, axis)
    allowed = Neg(excluded)
    selection = Min(included, allowed)
    logits = Expand(selection, logit_shape)
    scores = Identity(constant_scores)
}"""


def install_stub_sam(repository_directory):
    """Create a model repository whose "object" is an ellipse of 1/4 of the image's sides around each click."""
    for graph_name, text in (("sam_encoder", _SAM_ENCODER), ("sam_decoder", _SAM_DECODER)):
        path = repository_directory.with_name(f"{graph_name}.onnx")
        onnx.save(onnx.parser.parse_model(_HEADER + text), path)
        install_graph(repository_directory, graph_name, path)
    return repository_directory
