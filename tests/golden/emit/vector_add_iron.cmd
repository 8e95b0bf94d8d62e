0 emit samples/vector_add.ttir --launch auto --target aie2-shim --format iron
