func.func @k(%a: memref<*xf32>, %b: memref<16xf32, strided<[1], offset: 5>>) {
  %c2 = arith.constant 2 : index
  %z = arith.constant 0.0 : f32
%v = memref.cast %a : memref<*xf32> to memref<4x4xf32>
linalg.fill ins(%z : f32) outs(%v : memref<4x4xf32>)
%u = memref.cast %b : memref<16xf32, strided<[1], offset: 5>> to memref<*xf32>
%w = memref.reinterpret_cast %u to offset: [%c2], sizes: [8], strides: [1] : memref<*xf32> to memref<8xf32, strided<[1], offset: ?>>
linalg.fill ins(%z : f32) outs(%w : memref<8xf32, strided<[1], offset: ?>>)
  return
}
