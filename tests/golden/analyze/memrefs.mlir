// A masked tile of indices, a gather through a local buffer, and scalar accesses in an affine loop.
#map = affine_map<(d0) -> (d0)>
func.func @memrefs(%index: memref<*xi32>, %table: memref<*xf32>, %out: memref<4x8xf32>, %n: i32,
                   %gx: i32, %gy: i32, %gz: i32, %x: i32, %y: i32, %z: i32) {
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0 : i32
  %pid = arith.index_cast %x : i32 to index
  %start = arith.muli %pid, %c8 : index
  %tile = memref.reinterpret_cast %index to offset: [%start], sizes: [8], strides: [1]
      : memref<*xi32> to memref<8xi32, strided<[1], offset: ?>>
  %size = arith.index_cast %n : i32 to index
  %left = affine.min affine_map<(d0)[s0] -> (s0 - d0, 8)>(%start)[%size]
  %local = memref.alloc() : memref<8xi32>
  linalg.fill ins(%zero : i32) outs(%local : memref<8xi32>)
  %from = memref.subview %tile[0] [%left] [1] : memref<8xi32, strided<[1], offset: ?>> to memref<?xi32, strided<[1], offset: ?>>
  %to = memref.subview %local[0] [%left] [1] : memref<8xi32> to memref<?xi32, strided<[1]>>
  memref.copy %from, %to : memref<?xi32, strided<[1], offset: ?>> to memref<?xi32, strided<[1]>>
  %rows = bufferization.to_tensor %local restrict writable : memref<8xi32> to tensor<8xi32>
  %flat = memref.cast %table : memref<*xf32> to memref<?xf32>
  %source = bufferization.to_tensor %flat restrict : memref<?xf32> to tensor<?xf32>
  %empty = tensor.empty() : tensor<8xf32>
  %picked = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]}
      ins(%rows : tensor<8xi32>) outs(%empty : tensor<8xf32>) {
  ^bb0(%in: i32, %unused: f32):
    %at = arith.index_cast %in : i32 to index
    %value = tensor.extract %source[%at] : tensor<?xf32>
    linalg.yield %value : f32
  } -> tensor<8xf32>
  affine.for %i = 0 to 8 step 2 {
    %value = tensor.extract %picked[%i] : tensor<8xf32>
    affine.store %value, %out[symbol(%pid), 7 - %i] : memref<4x8xf32>
  }
  return
}
