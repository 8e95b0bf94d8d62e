0 check samples/matmul_wrapped.ttir
