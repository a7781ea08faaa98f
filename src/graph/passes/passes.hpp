// The passes, in the order in which they run. Only `quantize_weights` changes a bit of any output.
#pragma once

#include "graph/passes/editor.hpp"

namespace anybf16::graph {

/// Drops the nodes and the constants that no output depends on.
void remove_dead_nodes(Editor& editor);

/// Lets products read 16-bit weights that the model casts to f32, since they widen those in
/// registers. Views and gathers of such weights come before the cast, and not after it.
void keep_weights_narrow(Editor& editor);

/// Applies the shape rules. Runs the nodes whose inputs are all constant, unless the result would
/// take much more memory, and replaces those whose result the shapes fix.
void fold_constants(Editor& editor);

/// Keeps one element of a constant that has only one value, so that a mask made from it repeats
/// too.
void broadcast_uniform_constants(Editor& editor);

/// Makes constants of the subgraphs' own from those that they capture, so that those get packed.
void sink_constants(Editor& editor);

/// Exporters swap the last two axes by a reshape to three axes, a transpose and a reshape back. The
/// first reshape would copy, so this makes one transpose of them.
void simplify_transposes(Editor& editor);

/// x * rsqrt(mean(x * x) + epsilon) in f32, with or without taking the mean from x first, becomes a
/// Norm. So does a Norm with a cast after it.
void fuse_norms(Editor& editor);

/// x * cos + concat(-second half of x, first half) * sin becomes a SpelledRotate.
void fuse_rotary(Editor& editor);

/// On a device, attention takes over the SpelledRotates of its queries and keys. It then rotates in
/// the launch that writes the keys to their pages.
void rotate_in_attention(Editor& editor);

/// Keeps 8 bits for the weights that give attention its values. They are a few hundredths of a
/// language model, and in 4 bits would cause a quarter of its error.
void protect_value_weights(Editor& editor);

/// Makes one product of those that multiply the same value by small constant matrices, as the
/// projections of attention and of a gated MLP do, and one sum of their biases.
void join_products(Editor& editor);

/// If the editor has `weight_bits`, makes a QuantizedMatmul of each product with a constant matrix
/// that is large enough to gain by it.
void quantize_weights(Editor& editor);

/// Joins each elementwise node into the one elementwise node that reads it.
void fuse_elementwise(Editor& editor);

/// A product, elementwise work, a softmax and a second product become a SpelledAttention.
void fuse_attention(Editor& editor);

/// Joins an elementwise node into the product, convolution or norm whose result only it reads.
void fuse_epilogues(Editor& editor);

/// Replaces constant weights by the form that the current back end multiplies by fastest.
void pack_weights(Editor& editor);

/// Widens the constant scales and biases of norms once, which each run would otherwise do.
void widen_norm_weights(Editor& editor);

/// Moves each node that constant folding has left to just before the first use of its result.
/// Otherwise all the weights that a model widens or dequantises at its start would be in memory
/// at once.
void delay_constant_nodes(Editor& editor);

/// Moves the constants to the current device, but for those that the host must read.
void upload_constants(Editor& editor);

}  // namespace anybf16::graph
