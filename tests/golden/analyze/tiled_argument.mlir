func.func @k(%a: memref<20x16xf32>) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c16 = arith.constant 16 : index
  %z = arith.constant 0.0 : f32
scf.for %i = %c0 to %c16 step %c3 {
%n = affine.min affine_map<(d0) -> (3, 16 - d0)>(%i)
%t = memref.subview %a[%i, 0] [%n, 16] [1, 1] : memref<20x16xf32> to memref<?x16xf32, strided<[16, 1], offset: ?>>
linalg.fill ins(%z : f32) outs(%t : memref<?x16xf32, strided<[16, 1], offset: ?>>)
}
  return
}
