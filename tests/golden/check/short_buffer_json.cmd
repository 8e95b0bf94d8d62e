1 check samples/softmax.ttir --launch auto --size dst=99 --target tma --format json
