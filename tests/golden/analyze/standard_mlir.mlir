func.func @k(%a: memref<16xf32>, %b: memref<4xf32>) {
linalg.generic {indexing_maps = [affine_map<(i)->(2*i+1)>, affine_map<(i)->(i)>], iterator_types = ["parallel"]} ins(%a : memref<16xf32>) outs(%b : memref<4xf32>) {
^bb0(%x: f32, %y: f32):
 linalg.yield %x : f32
}
  return
}
// -----
func.func @k(%a: memref<4x4xf32>, %b: memref<4xf32>) {
linalg.generic {indexing_maps = [affine_map<(i)->(i)>, affine_map<(i)->(i,i)>], iterator_types = ["parallel"]} ins(%b : memref<4xf32>) outs(%a : memref<4x4xf32>) {
^bb0(%x: f32, %y: f32):
 linalg.yield %x : f32
}
  return
}
// -----
func.func @k(%a: memref<4xf32>, %b: memref<4xf32>, %c: memref<f32>) {
linalg.add ins(%a, %b : memref<4xf32>, memref<4xf32>) outs(%b : memref<4xf32>)
linalg.dot ins(%a, %b : memref<4xf32>, memref<4xf32>) outs(%c : memref<f32>)
  return
}
// -----
func.func @k(%a: memref<4x8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %z = arith.constant 0.0 : f32
scf.parallel (%i, %j) = (%c0, %c0) to (%c4, %c8) step (%c1, %c1) {
 memref.store %z, %a[%i, %j] : memref<4x8xf32>
 scf.reduce
}
  return
}
// -----
func.func @k(%a: memref<4x8xf32>) {
  %z = arith.constant 0.0 : f32
%b, %o, %s:2, %t:2 = memref.extract_strided_metadata %a : memref<4x8xf32> -> memref<f32>, index, index, index, index, index
%v = memref.reinterpret_cast %b to offset: [%o], sizes: [4], strides: [%t#0] : memref<f32> to memref<4xf32, strided<[?], offset: ?>>
linalg.fill ins(%z : f32) outs(%v : memref<4xf32, strided<[?], offset: ?>>)
  return
}
// -----
func.func @k(%a: memref<8xf32>) {
  %c1 = arith.constant 1 : index
  %z = arith.constant 0.0 : f32
scf.execute_region {
memref.store %z, %a[%c1] : memref<8xf32>
scf.yield
}
memref.alloca_scope {
memref.store %z, %a[%c1] : memref<8xf32>
}
  return
}
// -----
func.func @k(%a: memref<4xf32>) {
  %c1 = arith.constant 1 : index
  %z = arith.constant 0.0 : f32
%b = memref.assume_alignment %a, 64 : memref<4xf32>
memref.store %z, %b[%c1] : memref<4xf32>
  return
}
// -----
func.func @k(%a: memref<16xf32>, %b: memref<16xf32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %z = arith.constant 0.0 : f32
%v = vector.transfer_read %a[%c4], %z {in_bounds = [true]} : memref<16xf32>, vector<4xf32>
vector.store %v, %b[%c0] : memref<16xf32>, vector<4xf32>
  return
}
// -----
func.func @k(%a: memref<64xf32>, %m: i32, %n: i32, %k: i32, %s0: i32, %s1: i32, %s2: i32) {
  %z = arith.constant 0.0 : f32
%j = arith.index_cast %s2 : i32 to index
memref.store %z, %a[%j] : memref<64xf32>
  return
}
// -----
func.func @k(%a: memref<16xf32>) {
  %c0 = arith.constant 0 : index
  %z = arith.constant 0.0 : f32
%l = memref.alloc() : memref<2x2xi32>
%one = arith.constant 1 : i32
%two = arith.constant 2 : i32
%x = "foo.alias"(%l) : (memref<2x2xi32>) -> memref<2x2xi32>
linalg.fill ins(%one : i32) outs(%l : memref<2x2xi32>)
memref.store %two, %x[%c0, %c0] : memref<2x2xi32>
%v = memref.load %l[%c0, %c0] : memref<2x2xi32>
%j = arith.index_cast %v : i32 to index
memref.store %z, %a[%j] : memref<16xf32>
  return
}
