func.func @k(%a: memref<4x8xf32>, %b: memref<32xf32>) {
%f = memref.collapse_shape %a [[0, 1]] : memref<4x8xf32> into memref<32xf32>
memref.copy %f, %b : memref<32xf32> to memref<32xf32>
%e = memref.expand_shape %b [[0, 1]] output_shape [4, 8] : memref<32xf32> into memref<4x8xf32>
memref.copy %e, %a : memref<4x8xf32> to memref<4x8xf32>
  return
}
