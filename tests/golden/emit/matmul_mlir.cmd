0 emit samples/matmul.ttir --launch auto --target aie2-shim --pid 39
