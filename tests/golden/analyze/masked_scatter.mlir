func.func @k(%a: memref<*xf32>, %ix: memref<*xi32>, %N: i32, %arg10: i32, %arg11: i32, %arg12: i32, %arg13: i32, %arg14: i32, %arg15: i32) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %z = arith.constant 0.0 : f32
%p = arith.index_cast %arg13 : i32 to index
%n = arith.index_cast %N : i32 to index
%iv = memref.reinterpret_cast %ix to offset: [%c0], sizes: [4], strides: [1] : memref<*xi32> to memref<4xi32, strided<[1], offset: ?>>
%m = arith.minsi %n, %c4 : index
%one = arith.constant 7 : i32
%l = memref.alloc() : memref<4xi32>
%t = arith.cmpi slt, %m, %c4 : index
scf.if %t {
linalg.fill ins(%one : i32) outs(%l : memref<4xi32>)
}
%s = memref.subview %iv[0] [%m] [1] : memref<4xi32, strided<[1], offset: ?>> to memref<?xi32, strided<[1], offset: ?>>
%d = memref.subview %l[0] [%m] [1] : memref<4xi32> to memref<?xi32, strided<[1]>>
memref.copy %s, %d : memref<?xi32, strided<[1], offset: ?>> to memref<?xi32, strided<[1]>>
%T = bufferization.to_tensor %l restrict writable : memref<4xi32> to tensor<4xi32>
%A = memref.cast %a : memref<*xf32> to memref<?xf32>
linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%T : tensor<4xi32>) {
^bb0(%x: i32):
%j = arith.index_cast %x : i32 to index
memref.store %z, %A[%j] : memref<?xf32>
linalg.yield
}
%B = bufferization.to_tensor %A restrict : memref<?xf32> to tensor<?xf32>
%dim = tensor.dim %B, %c0 : tensor<?xf32>
%e = tensor.extract %B[%n] : tensor<?xf32>
  return
}
