0 check samples/sparse_matvec.ttir --grid 4 --target aie2-shim
