0 emit samples/softmax.ttir --launch auto --target aie2-mem --pid 3 --device npu2
