0 emit samples/matmul_descriptor.ttir --launch auto --target tma --pid 3
